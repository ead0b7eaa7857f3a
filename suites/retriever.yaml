# From clones to a tuned retriever: an embedder learns from their commits, mines
# harder negatives for a reranker, and fusion is refitted to both. Each is then
# measured beside its base. It needs no chat model and no Docker.
#
#   batchd bench suites/retriever.yaml --set train=clones
#
# The default models need a GPU. On a CPU, add:
#
#   --set embedder=sentence-transformers/all-MiniLM-L6-v2 --set reranker=cross-encoder/ms-marco-MiniLM-L6-v2
#   --set tokens=128 --set commits=2500 --set steps=1100 --set rate=5e-4
version: 1

vars:
  train: # required: a folder of whole clones, named owner__name
  commits: "" # the newest so many of each clone
  before: "" # a date; give one if a clone is of a repository in the instances
  instances: SWE-bench/SWE-bench_Lite
  repos: "" # the instances' clones; by default, the cache's
  filter: ""
  limit: ""
  embedder: Qwen/Qwen3-Embedding-0.6B
  reranker: Qwen/Qwen3-Reranker-0.6B
  tokens: 1024
  steps: "" # of the reranker's training; by default, one epoch
  rate: "" # the learning rate; small models need more than the default
  top: 40 # functions that the models rescore
  schedule: "0 2 * * *"
  timezone: UTC

schedule: ${schedule}
timezone: ${timezone}
metrics: [files/accuracy@1, functions/accuracy@10, functions/recall@20, functions/mrr@20]

datasets:
  test:
    instances: ${instances}
    repos: ${repos}
    filter: ${filter}
    limit: ${limit}
  commits:
    history: ${train}
    limit: ${commits}
    before: ${before}
    benchmark: ${instances} # whose fixes are left out

# The split goes by a hash, so fusion is fitted to the commits that the models validate on.
x-rows: &rows
  split: 0.02
  max-rank: 100
  neighbours: 5
x-embedder: &embedder
  model: ${embedder}
  max-tokens: ${tokens}
x-reranker: &reranker
  reranker: ${reranker}
  reranker-max-tokens: ${tokens}
  rerank-top: ${top}
x-tuned: &tuned
  <<: [*embedder, *reranker]
  adapter: embedder
  reranker-adapter: reranker

adapters:
  embedder:
    dataset: commits
    prepare: {<<: *rows, mode: listwise}
    fit: {<<: *embedder, task: embed, epochs: 1, learning-rate: "${rate}"}
  reranker:
    dataset: commits
    prepare: {<<: [*rows, *embedder], mode: listwise, adapter: embedder}
    fit:
      model: ${reranker}
      max-tokens: ${tokens}
      epochs: 1
      max-steps: ${steps}
      learning-rate: ${rate}
      group-size: 4
  fusion:
    dataset: commits
    prepare: *rows
    fit-fusion: {<<: *tuned, models-only: true}

methods:
  dense:
    locate: {<<: *embedder, method: dense}
  dense-tuned:
    locate: {<<: *embedder, method: dense, adapter: embedder}
  rerank:
    locate: {<<: [*embedder, *reranker], method: rerank}
  rerank-tuned:
    locate: {<<: *tuned, method: rerank}
  fusion:
    locate: {method: fusion}
  fusion-tuned:
    locate: {<<: *tuned, method: fusion, weights: fusion}
