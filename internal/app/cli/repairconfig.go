package cli

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"batchd/internal/core/plaintext"
)

const maxYAMLBytes = 1 << 20

// The library's messages quote values, which may be keys by mistake, and name our types.
var yamlInternals = regexp.MustCompile(" `[^`]*`| (in type|into) [\\w.\\[\\]]+")

var yamlTab = regexp.MustCompile("found a tab|cannot start any token")

// readYAML refuses a field that into lacks. The shape is for messages.
func readYAML(path string, into any, shape string) error {
	text, err := plaintext.ReadFile(path, maxYAMLBytes)
	if errors.Is(err, plaintext.ErrTooLong) {
		return usagef("%w: %s", err, shape)
	} else if err != nil {
		return err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	for err = decoder.Decode(into); err == nil; {
		var more any
		if err = decoder.Decode(&more); more != nil {
			return usagef("%s has several YAML documents; give one, %s", path, shape)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	// The library names neither a tab, nor the line of a bad byte.
	for i, line := range strings.Split(string(text), "\n") {
		if !utf8.ValidString(line) {
			return usagef("%s:%d: the text is not UTF-8; save it as that", path, i+1)
		} else if strings.HasPrefix(strings.TrimLeft(line, " "), "\t") && yamlTab.MatchString(err.Error()) {
			return usagef("%s:%d: the line is indented with a tab; use spaces", path, i+1)
		}
	}
	return usagef("%s: %.300s; give %s", path, strings.Join(strings.Fields(yamlInternals.ReplaceAllString(err.Error(), "")), " "), shape)
}

// listedModel is an entry of model_config.yml.
type listedModel struct {
	Name        string `yaml:"name"`
	URL         string `yaml:"url"`
	KeyVariable string `yaml:"api_key_env"`
	API         string `yaml:"api"`
	Price       string `yaml:"price"`
}

func readModelConfig(path string) (models []listedModel, err error) {
	const shape = "a list of {name, url, api_key_env, api, price}, where api_key_env names the variable that holds the key"
	if err := readYAML(path, &models, shape); err != nil {
		return nil, err
	}
	if len(models) == 0 {
		return nil, usagef("%s lists no model; give %s", path, shape)
	}
	for i, m := range models {
		switch {
		case m.Name == "" || slices.ContainsFunc(models[:i], func(other listedModel) bool { return other.Name == m.Name }):
			return nil, usagef("%s: model %d needs a name, and one that no other has", path, i+1)
		case strings.Contains(m.Name+m.URL+m.KeyVariable+m.API+m.Price, ","):
			return nil, usagef("%s: model %d has a comma in a field; give each one value", path, i+1)
		}
	}
	return models, nil
}

// flag returns the model as a value of --llm-model.
func (m listedModel) flag() string {
	value := m.Name
	for _, field := range [][2]string{{"url", m.URL}, {"key", m.KeyVariable}, {"api", m.API}, {"price", m.Price}} {
		if field[1] != "" {
			value += "," + field[0] + "=" + field[1]
		}
	}
	return value
}
