//go:build !gpu

package training

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"batchd/internal/core/testenv"
	"batchd/models"
	"batchd/models/internal/learner"
)

// windowed has three windows of two, three and two steps, and is killed in the step after stop.
func windowed(t *testing.T, dir string, stop int) *rig {
	r := newEmbedder(t, "bert-embed", models.Options{})
	rows := r.Train
	r.Train, r.Validation, r.Best = rows[:2], rows[:1], "loss"
	for _, window := range [][]Group{rows[2:], rows[1:3]} {
		r.More = append(r.More, func() ([]Group, error) { return window, nil })
	}
	r.Epochs, r.StepExamples, r.CheckpointSteps, r.Dir, r.LogDir, r.Origin = 2, 1, 3, dir, dir, "run"
	r.Measure = func([][]float64) map[string]float64 { return map[string]float64{} }
	r.before = func(models.TrainRequest) error {
		if r.Progress().Step == stop && !r.Progress().Validating {
			return errors.New("killed")
		}
		return nil
	}
	return r
}

func TestARunOverWindowsResumesAndItsLogIsWhole(t *testing.T) {
	whole := windowed(t, t.TempDir(), -1).fit()
	if p, log := whole.Progress(), whole.state.Log; p.Step != 14 || p.Examples != 14*3 || log[7].Train.Epoch != 1 || log[8].Validation == nil {
		t.Fatalf("%d steps of %d texts, with the losses %v", p.Step, p.Examples, losses(whole))
	}
	for _, stop := range []int{4, 8, 11, 13} {
		dir := t.TempDir()
		if windowed(t, dir, stop).try(t.Context()) == nil {
			t.Fatalf("not killed after step %d", stop)
		}
		if log := must(os.ReadFile(filepath.Join(dir, LogFile))); bytes.Count(log, []byte(`"train"`)) != stop {
			t.Errorf("after step %d, the log is %s", stop, log)
		}
		r := windowed(t, dir, -1).fit()
		if r.Progress().Resumed != stop/3*3 || !slices.Equal(losses(r), losses(whole)) || !slices.Equal(r.get(learner.Params), whole.get(learner.Params)) {
			t.Errorf("killed after step %d: resumed from %d, with the losses %v, want %v", stop, r.Progress().Resumed, losses(r), losses(whole))
		}
		var want bytes.Buffer
		if check(t, writeLog(&want, r.state.Log...)); !bytes.Equal(must(os.ReadFile(filepath.Join(dir, LogFile))), want.Bytes()) {
			t.Errorf("killed after step %d: the log is not the run's", stop)
		}
	}
}

func TestAnEpochSpreadsAQuerysExamplesOverItsLength(t *testing.T) {
	const windows, queries, negatives = 4, 5, 3
	r := newRig(t, "bert-rerank", "")
	r.Mode, r.GroupSize, r.StepExamples, r.Epochs = Listwise, 2, 1, 1
	for w := range windows {
		groups := make([]Group, queries)
		for q := range groups {
			groups[q].Query = strings.Repeat("a ", 1+w*queries+q)
			for i := range 1 + negatives {
				groups[q].Passages = append(groups[q].Passages, Passage{Text: strings.Repeat("b ", 1+i), Positive: i == 0, Support: 1})
			}
		}
		if w == 0 {
			r.Train = groups
		} else {
			r.More = append(r.More, func() ([]Group, error) { return groups, nil })
		}
	}
	total := r.fit().Progress().Step
	after := func(done int) (examples []string) {
		steps := make(chan step, total+1)
		check(t, r.produce(t.Context(), done, total, steps))
		for s := range steps {
			for _, b := range slices.Concat(s.shares...) {
				examples = append(examples, fmt.Sprint(b.Batch.Tokens))
			}
		}
		return examples
	}
	all := after(0)
	if distinct := slices.Compact(slices.Sorted(slices.Values(all))); len(all) != windows*queries*negatives || len(distinct) != len(all) {
		t.Fatalf("the epoch has %d examples, of which %d differ", len(all), len(distinct))
	}
	for done := range total {
		if !slices.Equal(after(done), all[done:]) {
			t.Errorf("after step %d, a resumed run has other steps", done)
		}
	}
	read := 0
	for i, window := range r.More {
		r.More[i] = func() ([]Group, error) { read |= 1 << i; return window() }
	}
	check(t, r.produce(t.Context(), 0, total/negatives, make(chan step, total)))
	if read != 1<<len(r.More)-1 {
		t.Errorf("a third of the epoch read only the windows %b", read)
	}
}

const readEvents = `
import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1]).Reload()
json.dump({tag: [[e.step, e.value] for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}, sys.stdout)
`

func TestTensorBoardShowsEachStepOfAResumedRunOnce(t *testing.T) {
	python, dir := testenv.Python(t), t.TempDir()
	if exec.CommandContext(t.Context(), python, "-c", "import tensorboard").Run() != nil {
		t.Skip("needs tensorboard, from bench/requirements.txt")
	}
	_ = windowed(t, dir, 5).try(t.Context())
	r := windowed(t, dir, 11)
	_ = r.try(t.Context())
	out, err := exec.CommandContext(t.Context(), python, "-c", readEvents, filepath.Join(dir, "runs", "run")).Output()
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		t.Fatalf("%v: %s", err, exit.Stderr)
	}
	var got map[string][][2]float32
	check(t, json.Unmarshal(out, &got))
	want := map[string][][2]float32{}
	for _, entry := range r.state.Log {
		tag, loss := "eval/loss", entry.Validation["loss"]
		if entry.Train != nil {
			tag, loss = "train/loss", entry.Train.Loss
		}
		want[tag] = append(want[tag], [2]float32{float32(entry.Step), float32(loss)})
	}
	if len(want["train/loss"]) != 11 || fmt.Sprint(got["train/loss"], got["eval/loss"]) != fmt.Sprint(want["train/loss"], want["eval/loss"]) {
		t.Errorf("got %v, want %v", got, want)
	}
}
