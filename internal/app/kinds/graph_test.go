package kinds

import (
	"errors"
	"fmt"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"

	"batchd/internal/app/job"
	"batchd/internal/core/durable"
	"batchd/internal/data/graph"
)

// graphsOfOneCommit returns a request for n graphs, in the reverse of their order.
func (l *lab) graphsOfOneCommit(n int) *Graph {
	l.Setenv("BATCHD_OFFLINE", "1")
	l.file("repos/acme__shop/a.py", "def f(): ...")
	for _, args := range [][]string{{"init"}, {"add", "."}, {"-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "first"}} {
		l.must(exec.Command("git", append([]string{"-C", l.path("repos/acme__shop")}, args...)...).Run())
	}
	spec := &Graph{Repos: l.path("repos"), Benchmark: "Test", Output: l.path("graphs")}
	for i := range n {
		spec.Instances = append(spec.Instances, GraphInstance{ID: fmt.Sprintf("shop-%02d", n-1-i), Repo: "acme/shop", Revision: "HEAD"})
	}
	return spec
}

// wholeGraphs returns a folder's entries, having read each one's graph.
func (l *lab) wholeGraphs(dir string) []graph.Entry {
	l.Helper()
	repo, err := l.env.OpenDataset(l.Context(), dir)
	l.must(err)
	d, err := graph.Open(l.Context(), GraphSource{repo})
	l.must(err)
	for g, err := range d.Graphs(l.Context()) {
		if err != nil || len(g.Nodes) != 3 {
			l.Fatalf("%s has %d nodes: %v", g.ID, len(g.Nodes), err)
		}
	}
	return d.Entries
}

func TestShardsAreNumberedWithinEachSubset(t *testing.T) {
	l := newLab(t)
	spec := l.graphsOfOneCommit(shardInstances + 2)
	spec.Instances[0].Language = "java"
	if summary := l.run(spec); summary.Other["files_parsed"] != 1 {
		t.Errorf("parsed %d files, want 1", summary.Other["files_parsed"])
	}
	entries := l.wholeGraphs(spec.Output)
	for i, want := range map[int]string{
		0:  "shop-17 data/edges/Test/java/edges-00000-of-00001.parquet",
		1:  "shop-00 data/edges/Test/python/edges-00000-of-00002.parquet",
		17: "shop-16 data/edges/Test/python/edges-00001-of-00002.parquet",
	} {
		if got := entries[i].ID + " " + entries[i].EdgesShard; got != want {
			t.Errorf("entry %d is %s, want %s", i, got, want)
		}
	}
}

func TestAFullDiskKeepsTheOldGraphs(t *testing.T) {
	l := newLab(t)
	spec := l.graphsOfOneCommit(2)
	old := *spec
	old.Instances = spec.Instances[:1]
	for failAt := int64(1); ; failAt++ {
		l.run(&old)
		var steps atomic.Int64
		restore := durable.Intercept(func(op, _ string) error {
			if (op == "write" || op == "name") && steps.Add(1) >= failAt {
				return syscall.ENOSPC
			}
			return nil
		})
		_, err := l.try(spec, job.Options{})
		restore()
		graphs := len(l.wholeGraphs(spec.Output))
		if err == nil && graphs == 2 {
			return
		}
		if !errors.Is(err, syscall.ENOSPC) || graphs != 1 {
			t.Fatalf("step %d left %d graphs, with error %v", failAt, graphs, err)
		}
	}
}
