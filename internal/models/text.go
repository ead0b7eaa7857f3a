package models

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"batchd/internal/core"
)

// Input is a text, or a pair, as the model will see it.
type Input struct {
	core.Sequence
	Truncated bool
}

// checkText refuses what no model can make sense of. what names it in the error.
func checkText(what, text string) error {
	if strings.TrimSpace(text) == "" {
		return fmt.Errorf("the %s is empty", what)
	}
	if utf8.ValidString(text) {
		return nil
	}
	at := 0
	for r, size := utf8.DecodeRuneInString(text); r != utf8.RuneError || size > 1; r, size = utf8.DecodeRuneInString(text[at:]) {
		at += size
	}
	return fmt.Errorf("the %s is not UTF-8 (byte 0x%02x at offset %d); convert it", what, text[at], at)
}

func (m *Model) encode(text string, limit int) (ids []int32, cut bool) {
	if m.text.Lower {
		text = strings.ToLower(text)
	}
	return m.tokenizer.Encode(text, limit)
}

// wrap adds the special tokens.
func (m *Model) wrap(a, b []int32, pair bool) core.Sequence {
	ids, types := m.tokenizer.Wrap(a, b, pair)
	return core.Sequence{Tokens: append(ids, m.text.Append...), Types: append(types, make([]int32, len(m.text.Append))...)}
}

// Prompt returns a prompt by name, or with "" the default one. Every model has
// "query" and "document", if only as its default.
func (m *Model) Prompt(name string) (string, error) {
	names := []string{name}
	if name == "document" {
		names = append(names, "passage", "corpus")
	}
	for _, name := range names {
		if prompt := m.text.Prompts[name]; prompt != "" {
			return prompt, nil
		}
	}
	if _, ok := m.text.Prompts[name]; ok {
		return "", nil
	}
	if name == "" || name == "query" || name == "document" {
		return m.text.DefaultPrompt, nil
	}
	return "", fmt.Errorf("model %s has no prompt named %q; it has %q", m.name, name, slices.Sorted(maps.Keys(m.text.Prompts)))
}

// Room is how many tokens of a text fit after prompt without truncation.
func (m *Model) Room(prompt string) int {
	ids, _ := m.encode(prompt, m.Spec.MaxTokens)
	seam := min(len(ids), 2) // the two may split differently where they join
	return m.Spec.MaxTokens - len(m.wrap(ids, nil, false).Tokens) - seam
}

// TokenEnds returns the byte offset at which each token of text ends.
func (m *Model) TokenEnds(text string) []int { return m.tokenizer.Ends(text) }

// Texts prepares texts for embedding after one prompt.
type Texts struct {
	model  *Model
	prompt string
	// limit leaves room for the special tokens, and skip is what pooling leaves out.
	limit, skip int
}

// Texts checks that the prompt leaves room for a text.
func (m *Model) Texts(prompt string) (Texts, error) {
	if !utf8.ValidString(prompt) || m.Room(prompt) < 1 {
		return Texts{}, fmt.Errorf("the prompt is not UTF-8, or leaves none of the %d tokens for the text; shorten it or raise --max-tokens", m.Spec.MaxTokens)
	}
	t := Texts{model: m, prompt: prompt, limit: m.Room("")}
	if m.text.SkipPrompt && prompt != "" {
		before, _ := m.frame()
		ids, _ := m.encode(prompt, -1)
		t.skip = len(before) + len(ids)
	}
	return t, nil
}

// Input cuts the text's end if it is too long, and never the special tokens.
func (t Texts) Input(text string) (Input, error) {
	if err := checkText("text", text); err != nil {
		return Input{}, err
	}
	ids, cut := t.model.encode(t.prompt+text, t.limit)
	s := t.model.wrap(ids, nil, false)
	if len(s.Tokens) == 0 {
		return Input{}, errors.New("the text has no tokens")
	}
	s.Pool = t.model.Spec.span(len(s.Tokens), t.skip)
	return Input{s, cut}, nil
}
