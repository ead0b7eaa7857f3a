package locate

import (
	"context"
	"strings"

	"batchd/internal/engine"
	"batchd/internal/features/flags"
	"batchd/internal/features/kit"
)

// FitFusionCommand is trainer fit-fusion.
var FitFusionCommand = &kit.Command{
	Use: "fit-fusion --instances FILE -o WEIGHTS.json", Group: "Train",
	Short: "Fit the ranker of batchd locate to benchmark instances",
	Long: `Fit the weights of fusion, the default method of batchd locate, so that it ranks first
the files and functions that the instances' patches change. A linear stage makes a
shortlist, and boosted trees reorder it. To beat the shipped ranker takes thousands of
instances. With --model or --reranker it also fits how much their scores count, and
--models-only fits nothing else.
After an interruption, the same command resumes.`,
	Example: `  trainer fit-fusion --instances lite.jsonl --repos clones --exclude-instances @verified.txt -o weights.json --folds folds
  batchd locate --instances lite.jsonl --repos clones --weights folds -o located.jsonl
  trainer fit-fusion --instances rows.jsonl --repos clones --models-only --reranker my-adapter -o weights.json`,
	Common: "instances repos exclude-instances output folds model reranker models-only",
	Uses:   kit.Devices,
	Kinds:  []func() kit.Spec{func() kit.Spec { return new(FitFusion) }},
	New: func() any {
		o := new(fitFusionOptions)
		o.Spec.Model.Model = "none"
		return o
	},
}

type fitFusionOptions struct {
	Rows flags.Instances
	Spec FitFusion
}

// Request implements kit.Requester.
func (o *fitFusionOptions) Request(ctx context.Context, call *kit.Call) (kit.Spec, error) {
	spec := &o.Spec
	if !o.Rows.Given() {
		return nil, kit.Invalid("give --instances: benchmark rows with their patches")
	}
	if strings.EqualFold(spec.Model.Model, "none") {
		spec.Model = engine.Options{}
		if err := call.Refuse("describes a model; give --model", "adapter", "max-tokens", "query-tokens"); err != nil {
			return nil, err
		}
	}
	if !call.Given("reranker") {
		spec.Reranker.Model = spec.Reranker.Adapter // which names its base
	}
	if spec.Reranker.Model == "" {
		if err := call.Refuse("describes a cross-encoder; give --reranker", "reranker-max-tokens", "instruction"); err != nil {
			return nil, err
		}
	}
	list, err := o.Rows.Read(ctx, call)
	spec.Repos = o.Rows.Repos
	for _, in := range list {
		spec.Instances = append(spec.Instances, kit.PrepareInstance{TruthInstance: kit.TruthOf(in), Issue: in.Problem})
	}
	return spec, err
}
