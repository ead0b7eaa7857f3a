package models

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"sync"
	"weak"

	"batchd/internal/models/tokenizer"
)

func (m *Model) openTokenizer(f folder, layout *layout) error {
	const name = "tokenizer.json"
	path, err := f.file(name)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; transformers writes it with AutoTokenizer.from_pretrained(...).save_pretrained(...)", err)
	} else if err != nil {
		return err
	}
	if m.Digests.Tokenizer, err = f.digest(name); err != nil {
		return err
	}
	if m.tokenizer, err = sharedTokenizer(path, m.Digests.Tokenizer); err != nil {
		return err
	}
	var config struct {
		Limit  float64 `json:"model_max_length"`
		AddEOS bool    `json:"add_eos_token"`
		EOS    any     `json:"eos_token"`
	}
	if _, err := f.decode("tokenizer_config.json", &config); err != nil {
		return err
	}
	layout.MaxTokens = cmp.Or(layout.MaxTokens, int(min(config.Limit, unlimited)))
	if token, ok := config.EOS.(map[string]any); ok {
		config.EOS = token["content"]
	}
	// Some embedders ask for a closing token here, not in their post-processor.
	_, closing := m.frame()
	if eos, ok := m.tokenizer.ID(fmt.Sprint(config.EOS)); ok && config.AddEOS && len(closing) == 0 {
		layout.Append = []int32{eos}
	}
	return nil
}

// tokenizers are those that some model still uses, by digest. A large one takes
// tens of megabytes, and a daemon opens the same model for every job.
var tokenizers = struct {
	sync.Mutex
	inUse map[string]weak.Pointer[tokenizer.Tokenizer]
}{inUse: map[string]weak.Pointer[tokenizer.Tokenizer]{}}

func sharedTokenizer(path, digest string) (*tokenizer.Tokenizer, error) {
	tokenizers.Lock()
	defer tokenizers.Unlock()
	maps.DeleteFunc(tokenizers.inUse, func(_ string, t weak.Pointer[tokenizer.Tokenizer]) bool { return t.Value() == nil })
	if t := tokenizers.inUse[digest].Value(); t != nil {
		return t, nil
	}
	t, err := tokenizer.Load(path)
	if err == nil {
		tokenizers.inUse[digest] = weak.Make(t)
	}
	return t, err
}
