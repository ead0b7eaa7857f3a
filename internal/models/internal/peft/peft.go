// Package peft reads and writes the folders in which PEFT keeps LoRA adapters.
package peft

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"batchd/internal/core"
	"batchd/internal/core/durable"
	"batchd/internal/models/internal/weights"
)

// The files of an adapter.
const (
	ConfigFile  = "adapter_config.json"
	WeightsFile = "adapter_model.safetensors"
)

// KeyPrefix comes before the name that a tensor has in the adapted model.
const KeyPrefix = "base_model.model."

// Config is the part of adapter_config.json that we use and write.
type Config struct {
	Type          string   `json:"peft_type"`
	Task          string   `json:"task_type"`
	Base          string   `json:"base_model_name_or_path"`
	Rank          int      `json:"r"`
	Alpha         float64  `json:"lora_alpha"`
	Dropout       float64  `json:"lora_dropout"`
	RankStable    bool     `json:"use_rslora"`
	TargetModules any      `json:"target_modules"`
	ModulesToSave []string `json:"modules_to_save"`
}

// Scale multiplies the product of the factors.
func (c Config) Scale() float32 {
	if c.RankStable {
		return float32(c.Alpha / math.Sqrt(float64(c.Rank)))
	}
	return float32(c.Alpha / float64(c.Rank))
}

// ReadConfig refuses the options that would change what the tensors mean.
func ReadConfig(dir string) (Config, error) {
	path := filepath.Join(dir, ConfigFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return Config{}, err
	}
	c, options := Config{Rank: 8, Alpha: 8}, map[string]any{}
	for _, into := range []any{&c, &options} {
		if err := json.Unmarshal(data, into); err != nil {
			return c, fmt.Errorf("%s: %w", path, err)
		}
	}
	if !strings.EqualFold(c.Type, "LORA") || c.Rank < 1 {
		return c, fmt.Errorf("%s: peft_type is %q with r = %d; only LORA adapters are supported", path, c.Type, c.Rank)
	}
	const remedy = "merge the adapter with PEFT, and use the result as --model"
	for _, key := range []string{
		"use_dora", "use_qalora", "rank_pattern", "alpha_pattern", "bias", "lora_bias", "layer_replication", "alora_invocation_tokens",
	} {
		if value := fmt.Sprint(options[key]); !slices.Contains([]string{"<nil>", "false", "none", "map[]", "[]"}, value) {
			return c, fmt.Errorf("%s: %s = %s is not supported; %s", path, key, value, remedy)
		}
	}
	for _, method := range []string{"pissa", "olora", "corda", "loftq"} {
		if value := fmt.Sprint(options["init_lora_weights"]); strings.HasPrefix(value, method) {
			return c, fmt.Errorf("%s: init_lora_weights = %s changes the base; %s", path, value, remedy)
		}
	}
	return c, nil
}

// Adapter is an open folder. It tracks which tensors have been taken, since
// one left over, such as a trained head, would silently change the results.
type Adapter struct {
	Config
	Tensors *weights.Set
	// keys maps a name with no prefixes to the tensor's, until it is taken.
	keys map[string]string
}

// Open reads an adapter's folder.
func Open(dir string) (*Adapter, error) {
	config, err := ReadConfig(dir)
	if err != nil {
		return nil, err
	}
	tensors, err := weights.Open(filepath.Join(dir, WeightsFile))
	if err != nil {
		return nil, err
	}
	a := &Adapter{config, tensors, map[string]string{}}
	for _, key := range tensors.Names() {
		// The body's prefix depends on the class that was adapted.
		name := strings.TrimPrefix(key, KeyPrefix)
		for _, body := range []string{"model.", "bert.", "roberta.", "nomic_bert."} {
			name = strings.TrimPrefix(name, body)
		}
		a.keys[name] = key
	}
	return a, nil
}

// Replaces takes a module that the adapter holds whole, and returns what comes
// before ".weight" and ".bias" in its tensors' names.
func (a *Adapter) Replaces(module string) (key string, ok bool) {
	key, ok = a.keys[module+".weight"]
	if ok {
		delete(a.keys, module+".weight")
		delete(a.keys, module+".bias")
	}
	return strings.TrimSuffix(key, ".weight"), ok
}

// Adapts reports whether a module has factors that are yet to be taken.
func (a *Adapter) Adapts(module string) bool { return a.keys[module+".lora_A.weight"] != "" }

// Factors takes a module's A, [rank, in], and B, [out, rank].
func (a *Adapter) Factors(module string, in, out int) (factors [2]core.Tensor, err error) {
	for i, shape := range [][2]int{{a.Rank, in}, {out, a.Rank}} {
		name := fmt.Sprintf("%s.lora_%c.weight", module, 'A'+i)
		key, ok := a.keys[name]
		if !ok {
			key = name
		}
		if factors[i], err = a.Tensors.Get(key, shape[0], shape[1]); err != nil {
			return factors, fmt.Errorf("%w; the adapter was made for %q", err, a.Base)
		}
		delete(a.keys, name)
	}
	return factors, nil
}

// CheckAllTaken names the first tensor that has found no place.
func (a *Adapter) CheckAllTaken() error {
	var left []string
	for _, key := range a.keys {
		left = append(left, key)
	}
	if len(left) == 0 {
		return nil
	}
	return fmt.Errorf("%s: tensor %q (one of %d) has no place in this model and task; the adapter was made for %q, task %s",
		a.Tensors.Name, slices.Min(left), len(left), a.Base, a.Task)
}

// Write saves an adapter in dir. The tensors' names are those in the adapted model.
func Write(dir string, c Config, tensors map[string]weights.Entry) error {
	keyed := map[string]weights.Entry{}
	for name, t := range tensors {
		keyed[KeyPrefix+name] = t
	}
	if err := weights.Write(filepath.Join(dir, WeightsFile), keyed, ""); err != nil {
		return err
	}
	return durable.ReplaceJSON(filepath.Join(dir, ConfigFile), c)
}
