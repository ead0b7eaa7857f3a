# SpIDER's main tables (arXiv 2512.16956): function Recall@20 and Acc@20 of dense
# retrieval, and of a chat model's picks along contains, invokes and both.
version: 1

vars:
  verified: princeton-nlp/SWE-bench_Verified
  polybench: AmazonScience/SWE-PolyBench
  graphs: AmazonScience/SpIDER-Bench
  limit: "" # instances of each dataset
  embedder: Salesforce/SweRankEmbed-Small # CC-BY-NC-4.0
  llm_model: Qwen/Qwen3-Coder-30B-A3B-Instruct # the paper's open model; its main tables have a closed one
  llm_url: "" # BASE_URL
  schedule: "0 2 * * *"
  timezone: UTC

schedule: ${schedule}
timezone: ${timezone}

# The reference's two ground truths. Only SWE-PolyBench has the second.
metrics:
  - lines/functions/recall@20
  - lines/functions/accuracy@20
  - lines/functions/mrr@20
  - modified_nodes/functions/recall@20
  - modified_nodes/functions/accuracy@20

x-polybench: &polybench
  instances: ${polybench}
  graphs: ${graphs}
  limit: ${limit}

# The filters name the owners of SWE-PolyBench's 21 repositories, by language.
datasets:
  verified:
    <<: *polybench
    instances: ${verified}
    subset: SWE-bench_Verified
  polybench-python:
    <<: *polybench
    subset: SWE-PolyBench/python
    filter: ^(huggingface|keras-team|langchain-ai|Significant-Gravitas|tensorflow|yt-dlp)__
  polybench-java:
    <<: *polybench
    subset: SWE-PolyBench/java
    filter: ^(apache|apolloconfig|google|trinodb)__
  polybench-javascript:
    <<: *polybench
    subset: SWE-PolyBench/javascript
    filter: ^(mrdoob|prettier|serverless|sveltejs)__
  polybench-typescript:
    <<: *polybench
    subset: SWE-PolyBench/typescript
    filter: ^(angular|coder|microsoft|mui|tailwindlabs)__

models:
  swerank-small:
    model: ${embedder}
    text: spider

x-spider: &spider
  method: spider
  tests: true
  judge: llm
  llm-model: ${llm_model}
  llm-url: ${llm_url}

methods:
  bm25:
    locate: {method: bm25, bm25: plain}
  dense: &dense
    models: [swerank-small]
    embed:
    locate: {method: dense, tests: true}
  contains:
    <<: *dense
    locate: {<<: *spider, edges: "contains:4"}
  invokes:
    <<: *dense
    locate: {<<: *spider, edges: "invokes:2"}
  both:
    <<: *dense
    locate: {<<: *spider, edges: "contains:4,invokes:2"}
