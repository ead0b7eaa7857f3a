package kinds

import "cmp"

// Check makes those of Resolve's checks that need no input, model or output
// folder, for a job whose inputs are yet to be made.
func Check(spec Spec) error {
	var err error
	switch s := spec.(type) {
	case *Locate:
		alone := *s
		if alone.Output = ""; s.Method == "spider" {
			err = (&locator{LocateOptions: s.LocateOptions, code: new(codeSource)}).checkSpider()
		}
		return cmp.Or(alone.check(), err)
	case *Compress:
		return s.check()
	case *Fit:
		return (&fitter{Fit: *s}).checkSettings()
	case *Distill:
		if err = s.Sandbox.Check(); err == nil {
			return s.check()
		}
	case *Repair:
		if err = s.Sandbox.Check(); err == nil && s.Runs(RepairPatches) && len(s.Chat.Models) > 0 {
			return cmp.Or(s.check(), (&repairer{Repair: *s}).openPlan())
		}
	}
	if err != nil {
		return Invalid("%w", err)
	}
	return nil
}
