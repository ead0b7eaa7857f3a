package locate

import (
	"cmp"
	"strings"

	"batchd/data/vectors"
	"batchd/internal/engine"
	"batchd/internal/engine/remote"
	"batchd/internal/features/flags"
	"batchd/internal/features/kit"
)

// chooseModels settles the first stage and the judge, and which model the model flags describe.
func (o *options) chooseModels(call *kit.Call) error {
	spec := &o.Spec
	refused := call.Given("model") && strings.EqualFold(spec.Model.Model, "none")
	if refused || !call.Given("model") {
		spec.Model.Model = ""
	}
	if !call.Given("reranker") { // an adapter names its base only if --model does not
		spec.Reranker.Model = ""
	}
	if spec.Method == DefaultLocateMethod {
		if spec.Reranker.Model = cmp.Or(spec.Reranker.Model, spec.Reranker.Adapter); spec.Reranker.Model == "" {
			if err := call.Refuse("needs --reranker", "reranker-max-tokens", "instruction"); err != nil {
				return err
			}
		}
	}
	if spec.FirstStage = strings.ToLower(spec.FirstStage); !methodNamed(spec.Method).is(secondStage) {
		spec.FirstStage = "" // so that the flag is refused
	}
	if spec.Method == "rerank" && spec.Reranker.Model == "" && spec.Vectors == "" && !methodNamed(spec.FirstStage).is(needsEmbedder) {
		spec.Reranker.Model, spec.Model.Model = spec.Model.Model, ""
	}
	if o.uses(secondStage) && spec.FirstStage == "" && spec.Candidates == "" {
		if spec.FirstStage = DefaultLocateMethod; spec.Model.Model != "" || spec.Vectors != "" {
			spec.FirstStage = "dense"
		}
	}
	if err := o.chooseEmbedder(call, refused); err != nil {
		return err
	}
	if spec.Judge == "auto" {
		if spec.Judge = "reranker"; call.Given(flags.ChatNames(call)...) && !call.Given("reranker") {
			spec.Judge = "llm"
		}
	}
	if o.uses("rerank") || o.uses("spider") && spec.Judge == "reranker" {
		r := &spec.Reranker
		if spec.Model.Model == "" {
			r.Adapter, r.MaxTokens = cmp.Or(r.Adapter, spec.Model.Adapter), cmp.Or(r.MaxTokens, spec.Model.MaxTokens)
			spec.Model = engine.Options{}
		}
		r.Model = cmp.Or(r.Model, r.Adapter, flags.DefaultReranker)
	} else if o.uses("spider") {
		if err := call.Refuse("is for --judge reranker", "reranker", "reranker-adapter", "reranker-max-tokens", "instruction", "judge-threshold"); err != nil {
			return err
		}
	}
	switch {
	case o.uses("spider") && !o.needsChat(call) && call.Given(flags.ChatNames(call)...):
		return call.Refuse("is for --judge llm", flags.ChatNames(call)...)
	case spec.Model.Model == "" && spec.Model != (engine.Options{}):
		return kit.Invalid("--adapter, --max-tokens, --pooling and --dimensions describe a model; give --model")
	}
	return nil
}

func (o *options) chooseEmbedder(call *kit.Call, refused bool) error {
	spec := &o.Spec
	switch {
	case !o.uses(takesEmbedder) && spec.Model.Model != "":
		call.Env.Logf("%s uses no embedder, so --model has no effect", cmp.Or(spec.FirstStage, spec.Candidates, spec.Method))
		spec.Model = engine.Options{}
	case refused && (spec.Vectors != "" || o.uses(needsEmbedder)):
		return kit.Invalid("--model is none, and dense ranking needs an embedder")
	case spec.Vectors != "":
		return o.useRecordedModel(call)
	case o.uses(needsEmbedder):
		spec.Model.Model = cmp.Or(spec.Model.Model, spec.Model.Adapter, flags.DefaultEmbedder)
	case spec.Model.Model == "":
		return call.Refuse("describes an embedder; give --model", "query-tokens")
	}
	return nil
}

// useRecordedModel names the model that made --vectors, unless --model says where it now is.
func (o *options) useRecordedModel(call *kit.Call) error {
	spec := &o.Spec
	if !remote.IsURL(spec.Model.Model) {
		if err := call.Refuse("is settled by the recipe in --vectors", "dimensions", "pooling", "prompt", "prompt-name", "query-prompt", "text", "max-tokens"); err != nil {
			return err
		}
	}
	folder, err := vectors.Reopen(spec.Vectors)
	if err != nil && spec.Model.Model != "" { // the job will say so, unless another has made it by then
		return nil //nolint:nilerr
	} else if err != nil {
		return err
	}
	defer folder.Close()
	if spec.Model.Model == "" && remote.IsURL(folder.Model) { // a file does not choose where issues are sent
		return kit.Invalid("the vectors in %s were made by the endpoint %s; to send it the issues, give it as --model", spec.Vectors, folder.Model)
	}
	spec.Model.Model, spec.Model.Adapter = cmp.Or(spec.Model.Model, folder.Model), cmp.Or(spec.Model.Adapter, folder.Adapter)
	return nil
}
