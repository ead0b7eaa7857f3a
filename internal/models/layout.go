package models

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"batchd/internal/core"
)

// layout is what a sentence-transformers folder says. Another folder's is zero.
type layout struct {
	textRules
	MaxTokens int
	Pooling   string
	Dense     []denseLayer
	Normalize bool
	// Width is the full length of a vector, and Dimensions the default one.
	Width, Dimensions int
	denseDigests      []string
}

// textRules change a text on its way to the tokenizer and back.
type textRules struct {
	Prompts       map[string]string
	DefaultPrompt string
	Lower         bool
	// SkipPrompt leaves the prompt's tokens out of the pooling.
	SkipPrompt bool
	// Append follows the post-processor's tokens.
	Append []int32
	// Answers are the tokens whose logits the folder says to compare, if it does.
	Answers *answers
}

type answers struct {
	Yes int32 `json:"true_token_id"`
	No  int32 `json:"false_token_id"`
}

type denseLayer struct {
	File string
	Act  core.Activation
}

func readLayout(f folder) (l layout, err error) {
	var modules []struct{ Path, Type string }
	if _, err := f.decode("modules.json", &modules); err != nil || len(modules) == 0 {
		return l, err
	}
	var general struct {
		Kind       string            `json:"model_type"`
		Prompts    map[string]string `json:"prompts"`
		Default    string            `json:"default_prompt_name"`
		Dimensions int               `json:"truncate_dim"`
	}
	if _, err := f.decode("config_sentence_transformers.json", &general); err != nil {
		return l, err
	}
	l.Prompts, l.DefaultPrompt, l.Dimensions = general.Prompts, general.Prompts[general.Default], general.Dimensions

	for i, module := range modules {
		switch class := module.Type[strings.LastIndex(module.Type, ".")+1:]; {
		case class == "Transformer" && i == 0:
			err = l.readTransformer(f, module.Path)
		case class == "Pooling" && i == 1:
			err = l.readPooling(f, module.Path)
		case class == "Dense" && i > 1 && !l.Normalize:
			err = l.readDense(f, module.Path)
		case class == "Normalize" && i > 1:
			l.Normalize = true
		case class == "LogitScore" && general.Kind == "CrossEncoder":
			l.Answers = &answers{-1, -1}
			_, err = f.decode(path.Join(module.Path, "config.json"), l.Answers)
		default:
			err = fmt.Errorf("modules.json: module %d is %s; supported are Transformer, Pooling, Dense and Normalize, in that order", i, module.Type)
		}
		if err != nil {
			return l, err
		}
	}
	f.sub = modules[0].Path
	return l, nil
}

func (l *layout) readTransformer(f folder, dir string) error {
	var config struct {
		MaxTokens int  `json:"max_seq_length"`
		Lower     bool `json:"do_lower_case"`
	}
	_, err := f.decode(path.Join(dir, "sentence_bert_config.json"), &config)
	l.MaxTokens, l.Lower = config.MaxTokens, config.Lower
	return err
}

func (l *layout) readPooling(f folder, dir string) error {
	name, config := path.Join(dir, "config.json"), map[string]any{}
	if _, err := f.decode(name, &config); err != nil {
		return err
	}
	var modes []string
	for key, value := range config {
		// Before sentence-transformers 5.4, each mode had a flag.
		if mode, ok := strings.CutPrefix(key, "pooling_mode_"); ok && value == true && config["pooling_mode"] == nil {
			modes = append(modes, mode)
		} else if key == "pooling_mode" && value != nil {
			modes = strings.Fields(strings.Trim(fmt.Sprint(value), "[]"))
		} else if width, ok := value.(float64); ok && strings.HasSuffix(key, "embedding_dimension") {
			l.Width = int(width)
		}
	}
	if len(modes) != 1 {
		return fmt.Errorf("%s is missing, or names %d pooling modes; exactly one is supported", name, len(modes))
	}
	l.Pooling, l.SkipPrompt = modes[0], config["include_prompt"] == false
	return nil
}

var denseActivations = map[string]core.Activation{
	"Identity": core.Identity, "Tanh": core.Tanh, "ReLU": core.ReLU, "GELU": core.GELU, "SiLU": core.SiLU,
}

func (l *layout) readDense(f folder, dir string) error {
	name := path.Join(dir, "config.json")
	var config struct {
		Out      int    `json:"out_features"`
		Act      string `json:"activation_function"`
		Residual bool   `json:"use_residual"`
	}
	if _, err := f.decode(name, &config); err != nil {
		return err
	}
	act, ok := denseActivations[cmp.Or(config.Act[strings.LastIndex(config.Act, ".")+1:], "Tanh")]
	if !ok || config.Residual || config.Out < 1 {
		return fmt.Errorf("%s: a Dense with activation %q, use_residual %t and %d outputs is not supported", name, config.Act, config.Residual, config.Out)
	}
	paths, digest, err := f.fetch(path.Join(dir, weightsFile))
	if err != nil {
		return err
	}
	l.Dense, l.Width = append(l.Dense, denseLayer{paths[0], act}), config.Out
	l.denseDigests = append(l.denseDigests, digestOf(digest, act))
	return nil
}
