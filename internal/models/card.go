package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"batchd/internal/core/durable"
	"batchd/internal/models/internal/peft"
)

// CardFile is in every adapter and merged model that this project writes.
const CardFile = "batchd.json"

const cardVersion = 1

// card is what a trained adapter, or a model merged from one, carries beside
// the standard files.
type card struct {
	Version int `json:"version"`
	// Base identifies the tensors that the adapter was trained on.
	Base     string    `json:"base_digest,omitempty"`
	Template *template `json:"template,omitempty"`
	// MaxTokens is the limit that it was trained at, and so is served at by default.
	MaxTokens int `json:"max_tokens,omitempty"`
	// Instances are the benchmark instances among its training data.
	Instances []string `json:"instance_ids,omitempty"`
}

// read lays a folder's card, if it has one, over c.
func (c *card) read(f folder) error {
	found, err := f.decode(CardFile, c)
	if found && err == nil && c.Version != cardVersion {
		return fmt.Errorf("%s has version %d, and this release reads version %d; upgrade batchd", CardFile, c.Version, cardVersion)
	}
	return err
}

// TrainedOn lists the benchmark instances that the model or its adapter is
// known to have been trained on.
func (m *Model) TrainedOn() []string { return m.card.Instances }

// WriteCard completes the folder of an adapter trained on this model, with
// what serving must repeat and what scoring should warn of.
func (m *Model) WriteCard(dir, instruction string, instances []string) error {
	c := card{Version: cardVersion, Base: m.checkpoint, MaxTokens: m.Spec.MaxTokens}
	c.Instances = slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.card.Instances, instances))))
	if t := m.card.Template; t != nil {
		c.Template = &template{t.Prefix, t.Body, t.Suffix, cmp.Or(instruction, t.Instruction)}
	}
	return durable.ReplaceJSON(filepath.Join(dir, CardFile), c)
}

func (m *Model) openAdapter(ctx context.Context, o Options) error {
	if m.Spec.ONNX != "" {
		return errors.New("the ONNX backend takes no adapter; use a model that runs natively")
	}
	f, err := openFolder(ctx, o.Adapter, o)
	if err != nil {
		return err
	}
	paths, digest, err := f.fetch(peft.ConfigFile, peft.WeightsFile)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w (a pickled adapter_model.bin is never loaded; save it again with PEFT)", err)
	} else if err != nil {
		return err
	}
	m.Spec.Adapter, m.Digests.Adapter = filepath.Dir(paths[0]), digest
	config, err := peft.ReadConfig(m.Spec.Adapter)
	if err != nil {
		return err
	}
	m.card.Base = ""
	if err := m.card.read(f); err != nil {
		return err
	}
	return m.checkBase(config.Base, o)
}

// checkBase refuses an adapter for another base, even one of the same shape.
// Ours record the base's digest. PEFT's have only a name, which proves
// nothing about a local folder.
func (m *Model) checkBase(name string, o Options) error {
	other := fmt.Errorf("it was trained on %s, not on the weights of %s; pass that as --model", name, m.name)
	if m.card.Base != "" && m.card.Base != m.checkpoint {
		return other
	}
	if m.card.Base != "" || name == "" || bareName(name) == bareName(m.name) {
		return nil
	}
	if _, err := os.Stat(m.name); err != nil && strings.Count(name, "/") == 1 && !strings.HasPrefix(name, ".") {
		return other
	}
	if o.Logf != nil {
		o.Logf("warning: adapter %s was trained on %s; check that %s has the same weights", o.Adapter, name, m.name)
	}
	return nil
}

// bareName drops what differs between two names of one model: the owner or
// folder, the revision, case and punctuation.
func bareName(name string) string {
	name, _, _ = strings.Cut(path.Base(name), "@")
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}
