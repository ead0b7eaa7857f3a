# Nemotron-CORTEXA's tables (ICML 2025): file recall by the raw issue and by its
# summary, the entities of the direct prompt and of the agent, and the resolve
# rate after each stage of selection. The last needs Docker. One chat model
# stands for the paper's several; list more under llm-model to unite their entities.
version: 1

vars:
  lite: SWE-bench/SWE-bench_Lite
  verified: SWE-bench/SWE-bench_Verified
  repos: "" # the cache's clones
  limit: "" # instances of each dataset
  embedder: nvidia/nv-embedcode-7b-v1
  llm_model: "" # LLM_MODEL
  llm_url: "" # BASE_URL
  namespace: swebench # of the images; none for those built locally
  schedule: "0 2 * * *"
  timezone: UTC

schedule: ${schedule}
timezone: ${timezone}

metrics:
  - files/recall@gold
  - files/recall@10
  - entities/precision
  - entities/recall
  - resolved/vote
  - resolved/regression
  - resolved
  - resolved/any

datasets:
  lite: &lite
    instances: ${lite}
    repos: ${repos}
    limit: ${limit}
  verified:
    <<: *lite
    instances: ${verified}

models:
  nv-embedcode: ${embedder}

x-chat: &chat
  llm-model: ${llm_model}
  llm-url: ${llm_url}

methods:
  bm25:
    locate: {method: bm25, node-type: file}
  raw-issue:
    models: [nv-embedcode]
    locate: {method: cortexa, query: original}
  direct:
    models: [nv-embedcode]
    locate: {<<: *chat, method: cortexa, query: llmsummary, rounds: 1}
  agent:
    models: [nv-embedcode]
    locate: {<<: *chat, method: cortexa, query: llmsummary}
    repair: {<<: *chat, preset: paper, namespace: "${namespace}"}
