package train

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"batchd/data/instances"
	"batchd/data/snapshot"
	"batchd/internal/features/kit"
	"batchd/internal/job"
	"batchd/search/labels"
)

// History says which commits to learn from.
type History struct {
	Clones []string `json:"clones" role:"clones" flag:"history" as:"array" excludes:"input" help:"learn from the commits of this <clone>, or of each clone in this folder; may be repeated"`
	Before string   `json:"before,omitempty" role:"text" flag:"before" help:"only commits from before this <date>, such as 2019-01-31 or 2019-01-31T12:00:00Z; UTC unless it says otherwise"`
	Since  string   `json:"since,omitempty" role:"text" flag:"since" help:"only commits from this <date> on"`
	// Limit is how many commits of each clone are read, newest first.
	Limit int `json:"limit,omitempty"`
	// Benchmark is a test set, whose fixes are left out.
	Benchmark []kit.TruthInstance `json:"benchmark,omitempty" role:"text"`
	labels.HistoryOptions
}

const (
	// A task reads its first snapshot whole, and then only what each commit changes.
	taskCommits = 2048
	// A method of locate, or a teacher, takes far longer over each.
	slowTaskCommits = 128
)

// period returns the bounds on a commit's time: from since, and short of before.
func (h *History) period() (since, before time.Time, err error) {
	if since, err = parseDate("since", h.Since, time.Time{}); err != nil {
		return since, before, err
	}
	if before, err = parseDate("before", h.Before, time.Unix(1<<40, 0)); err == nil && !since.Before(before) {
		err = kit.Invalid("--since %s is not earlier than --before %s", h.Since, h.Before)
	}
	return since, before, err
}

func parseDate(flag, text string, otherwise time.Time) (time.Time, error) {
	if text == "" {
		return otherwise, nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339, "2006-01-02T15:04:05", time.DateTime, "2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05Z07:00", "2006-01", "2006"} {
		if date, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return date, nil
		}
	}
	return otherwise, kit.Invalid("--%s is %.60q; give a date such as 2019-01-31, or a time such as 2019-01-31T12:00:00Z", flag, text)
}

func (h *History) check() error {
	for _, part := range h.Query {
		if !slices.Contains(labels.QueryParts, part) {
			return kit.Invalid("--query-from has %.40q; choose among %s", part, strings.Join(labels.QueryParts, ", "))
		}
	}
	_, _, err := h.period()
	return err
}

// openHistory pins each clone's head, and finds when the benchmark's instances begin.
func (p *preparer) openHistory(ctx context.Context, identity map[string]any) (err error) {
	if p.repos, err = snapshot.OpenClones(ctx, p.History.Clones); err != nil {
		return err
	}
	p.heads, p.bases = map[string]string{}, map[string][]time.Time{}
	for _, repo := range slices.Sorted(maps.Keys(p.repos.Folders)) {
		if p.heads[repo], err = p.repos.Head(ctx, repo); err != nil {
			return err
		}
		for _, in := range p.History.Benchmark {
			if !instances.SameProject(in.Repo, repo) {
				continue
			}
			base, err := p.repos.Log(ctx, repo, in.Revision, 1)
			if err != nil {
				p.env.Logf("warning: cannot tell which commits are later than %s: %v", in.ID, err)
				p.undated = true
				continue
			}
			p.bases[repo] = append(p.bases[repo], base[0].Time)
		}
	}
	for _, in := range p.History.Benchmark {
		p.fixes.Add(in.ID, in.Patch)
	}
	options := p.History
	options.Clones = nil
	identity["history"], identity["heads"] = kit.DigestOf(options), p.heads
	return context.Cause(ctx)
}

var issueNumber = regexp.MustCompile(`(?i)(?:#|\bgh-|/(?:pull|issues)/)(\d+)`)

// excludes reports whether --exclude-instances has a commit's own id, or that of an issue or pull request that it names.
func (p *preparer) excludes(repo string, c snapshot.Commit) bool {
	if len(p.excluded) == 0 {
		return false
	}
	return p.excluded.Has(instances.CommitID(repo, c.Time, c.ID)) || slices.ContainsFunc(issueNumber.FindAllStringSubmatch(c.Message, -1), func(m []string) bool {
		return p.excluded.Has(path.Dir(repo) + "__" + path.Base(repo) + "-" + m[1])
	})
}

// planHistory gives each task the commits of one repository.
func (p *preparer) planHistory(ctx context.Context, add job.AddTask, counts *job.Counts) error {
	since, before, _ := p.History.period() // which has been checked
	tasks := kit.Packer[labelRow]{Add: add, Full: taskCommits}
	if p.ranker != nil || p.teacher != nil {
		tasks.Full = slowTaskCommits
	}
	found := false
	for _, repo := range slices.Sorted(maps.Keys(p.heads)) {
		commits, err := p.repos.Log(ctx, repo, p.heads[repo], -1)
		if err != nil {
			return err
		}
		taken := 0
		for _, c := range commits {
			switch {
			case c.Time.Before(since) || !c.Time.Before(before):
				counts.Count("commits_outside_the_dates", 1)
			case c.Parent == "":
				counts.Count("commits_that_are_merges_or_the_first", 1)
			case p.excludes(repo, c):
				counts.Count(excludedCount, 1)
			case taken == p.History.Limit && taken > 0:
				counts.Count("commits_past_the_limit", 1)
			default:
				row := labelRow{Commit: c}
				row.Repo, taken, found = repo, taken+1, true
				if err := tasks.Push(row, 1, len(c.Message)); err != nil {
					return err
				}
			}
		}
		if err := tasks.Flush(); err != nil {
			return err
		}
	}
	if !found {
		return errors.New("the history has no usable commit: each is the first, a merge, excluded, or outside --since and --before")
	}
	return nil
}

// labelCommits makes each row an instance, and returns what is wrong with each.
func (p *preparer) labelCommits(ctx context.Context, miner *labels.Miner, rows []labelRow) ([]error, error) {
	commits, errs := make([]snapshot.Commit, len(rows)), make([]error, len(rows))
	for i, r := range rows {
		commits[i] = r.Commit
	}
	lessons, err := miner.FromCommits(ctx, rows[0].Repo, commits, p.History.HistoryOptions)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", rows[0].Repo, err)
	}
	for i, l := range lessons {
		r := &rows[i]
		r.TruthInstance, r.Issue, r.TestPatch, r.Commit.Message = kit.TruthInstance{ID: l.ID, Repo: l.Repo, Revision: l.BaseCommit, Patch: l.Patch}, l.Problem, l.TestPatch, ""
		if r.Fixes = p.fixes.Match(l.Patch); r.Fixes != "" {
			errs[i] = labels.Skip("that fix an instance of the benchmark")
		} else if p.Mode == instancesMode && l.Err == nil && !utf8.ValidString(l.Patch+l.TestPatch) {
			errs[i] = labels.Skip("whose patch is not Unicode") // a row cannot hold it, and a mended one would not apply
		} else {
			r.Passages, errs[i] = l.Passages, l.Err
		}
	}
	return errs, nil
}

// overlap is what the commits that give rows know of the benchmark.
type overlap struct {
	fixed []string
	// later has, by repository, the times of the commits that follow its first instance.
	later map[string][]time.Time
}

func (p *preparer) noteOverlap(o *overlap, r labelRow) {
	if r.Fixes != "" {
		o.fixed = append(o.fixed, r.Fixes)
	} else if len(r.Passages) > 0 && slices.ContainsFunc(p.bases[r.Repo], r.Commit.Time.After) {
		o.later[r.Repo] = append(o.later[r.Repo], r.Commit.Time)
	}
}

func (p *preparer) reportOverlap(o overlap) {
	if len(o.fixed) > 0 {
		p.env.Logf("left out %d commits that fix instances of the benchmark, such as %s", len(o.fixed), o.fixed[0])
	}
	for _, repo := range slices.Sorted(maps.Keys(o.later)) {
		last, bases := slices.MaxFunc(o.later[repo], time.Time.Compare), p.bases[repo]
		p.env.Logf("warning: %d commits of %s are later than %d of its %d instances in the benchmark, and would flatter a result on them; give --before %s",
			len(o.later[repo]), repo, len(slices.DeleteFunc(slices.Clone(bases), func(base time.Time) bool { return !last.After(base) })), len(bases),
			slices.MinFunc(bases, time.Time.Compare).Format(time.DateOnly))
	}
	if len(p.History.Benchmark) > 0 && len(o.fixed)+len(o.later) == 0 && !p.undated {
		p.env.Logf("no commit fixes an instance of the benchmark, or is later than one of its repository")
	}
}
