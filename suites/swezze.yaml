# SWEzze's table (arXiv 2603.28119): the resolve rate and the tokens of a repair
# model, with whole contexts and with contexts six times shorter. It trains the
# compressor first, by OCD on other instances. It needs Docker.
version: 1

vars:
  train: # required: instances that have images, and are not among those below
  instances: SWE-bench/SWE-bench_Verified
  repos: "" # the cache's clones
  limit: "" # instances of each dataset
  reranker: Qwen/Qwen3-Reranker-0.6B
  llm_model: Qwen/Qwen3-Coder-30B-A3B-Instruct
  llm_url: "" # BASE_URL
  namespace: swebench # of the images; none for those built locally
  schedule: "0 2 * * *"
  timezone: UTC

schedule: ${schedule}
timezone: ${timezone}
metrics: [resolved, prompt_tokens, compression_ratio]

datasets:
  verified: &verified
    instances: ${instances}
    repos: ${repos}
    limit: ${limit}
  train:
    <<: *verified
    instances: ${train}

models:
  qwen3: ${reranker}

x-chat: &chat
  llm-model: ${llm_model}
  llm-url: ${llm_url}
x-tested: &tested
  <<: *chat
  namespace: ${namespace}
# To start from a run of Agentless, as the paper does, use "import: {input: DIR}" for these two.
x-prompts: &prompts
  locate: {method: fusion}
  patches: {<<: *chat, preset: one}

adapters:
  swezze:
    dataset: train
    <<: *prompts
    distill: *tested
    prepare:
    fit: {rank: 16, alpha: 32}

methods:
  full:
    <<: *prompts
    repair: {<<: *tested, arm: full}
  no-context:
    <<: *prompts
    repair: {<<: *tested, arm: none}
  bm25:
    <<: *prompts
    models: [qwen3] # whose tokenizer counts
    compress: {method: bm25, factor: 6}
    repair: *tested
  reranker:
    <<: *prompts
    models: [qwen3]
    adapters: [none, swezze]
    compress: {factor: 6}
    repair: *tested
