# promtool test rules alerts_test.yml: each alert fires when it should, and not otherwise.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="batchd",instance="a"}', values: 1 1 0x10}
      - {series: 'up{job="batchd",instance="b"}', values: 1 0 1x10}
    alert_rule_test:
      - {alertname: BatchdDown, eval_time: 3m}
      - alertname: BatchdDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: batchd, instance: a, severity: critical}
            exp_annotations: {summary: "a does not answer, or refuses the token. Its jobs resume when it is back."}

  - interval: 1m
    input_series:
      - {series: 'batchd_device_up{instance="a",device="cuda:0"}', values: 1x5}
      - {series: 'batchd_device_up{instance="a",device="cuda:1"}', values: 1 1 0x3}
    alert_rule_test:
      - {alertname: BatchdDeviceLost, eval_time: 1m}
      - alertname: BatchdDeviceLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, device: "cuda:1", severity: critical}
            exp_annotations: {summary: "cuda:1 on a is set aside. Check the log and nvidia-smi, then restart the daemon."}

  - interval: 1m
    input_series:
      - {series: 'batchd_worker_restarts_total{instance="a",device="cuda:0"}', values: 0x9 1x10}
      - {series: 'batchd_worker_restarts_total{instance="a",device="cuda:1"}', values: 0x9 1 2 3x8}
    alert_rule_test:
      - {alertname: BatchdWorkerRestarting, eval_time: 10m}
      - alertname: BatchdWorkerRestarting
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: a, device: "cuda:1", severity: warning}
            exp_annotations: {summary: "The worker of cuda:1 on a keeps restarting. The log has its last words."}

  - interval: 1m
    input_series:
      - {series: 'batchd_queue_inputs{instance="a",class="bulk"}', values: 50x30}
      - {series: 'batchd_batches_total{instance="a",device="cpu"}', values: 0+10x5 50x25}
      - {series: 'batchd_queue_inputs{instance="idle",class="bulk"}', values: 0x30}
      - {series: 'batchd_batches_total{instance="idle",device="cpu"}', values: 7x30}
    alert_rule_test:
      - {alertname: BatchdStalled, eval_time: 12m}
      - alertname: BatchdStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a has inputs waiting, and finishes no batch."}

  - interval: 1m
    input_series:
      - {series: 'batchd_queue_wait_seconds_sum{instance="a",class="live"}', values: 0+30x20}
      - {series: 'batchd_queue_wait_seconds_count{instance="a",class="live"}', values: 0+10x20}
      - {series: 'batchd_queue_wait_seconds_sum{instance="b",class="live"}', values: 0+1x20}
      - {series: 'batchd_queue_wait_seconds_count{instance="b",class="live"}', values: 0+10x20}
    alert_rule_test:
      - {alertname: BatchdLiveRequestsWait, eval_time: 5m}
      - alertname: BatchdLiveRequestsWait
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, class: live, severity: warning}
            exp_annotations: {summary: "Live requests on a wait over 2 s for a device. Lower --batch-tokens, or add devices."}

  - interval: 1m
    input_series:
      - {series: 'batchd_http_requests_total{instance="a",code="429"}', values: 0+60x20}
      - {series: 'batchd_http_requests_total{instance="b",code="429"}', values: 0+1x20}
    alert_rule_test:
      - {alertname: BatchdOverloaded, eval_time: 5m}
      - alertname: BatchdOverloaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a is turning requests away with 429."}

  - interval: 1m
    input_series:
      - {series: 'batchd_http_requests_total{instance="a",code="424"}', values: 0+10x20}
      - {series: 'batchd_http_requests_total{instance="a",code="200"}', values: 0+90x20}
      - {series: 'batchd_http_requests_total{instance="b",code="400"}', values: 0+50x20}
    alert_rule_test:
      - {alertname: BatchdRequestsFail, eval_time: 3m}
      - alertname: BatchdRequestsFail
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "Over 5% of the requests to a fail. See its log."}

  - interval: 1m
    input_series:
      - {series: 'batchd_jobs{job="batchd",instance="a",state="failed"}', values: 2x5 3x50}
      - {series: 'batchd_jobs{job="batchd",instance="b",state="failed"}', values: 2x5 3x50}
    alert_rule_test:
      - {alertname: BatchdJobFailed, eval_time: 45m}
      - alertname: BatchdJobFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: batchd, severity: warning}
            exp_annotations: {summary: "A job has failed. See batchd jobs ls, then batchd jobs retry."}

  - interval: 1m
    input_series:
      - {series: 'batchd_jobs{job="batchd",state="queued"}', values: 3x50}
      - {series: 'batchd_jobs{job="batchd",state="running"}', values: 1x20 0x30}
    alert_rule_test:
      - {alertname: BatchdJobsNotStarting, eval_time: 20m}
      - alertname: BatchdJobsNotStarting
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: batchd, severity: warning}
            exp_annotations: {summary: "Jobs are queued and none runs. batchd jobs show says what each waits for."}

  - interval: 1m
    input_series:
      - {series: 'batchd_training_loss{id="bad"}', values: 0.3x40 1.5x30}
      - {series: 'batchd_training_loss{id="good"}', values: 0.7-0.005x70}
    alert_rule_test:
      - {alertname: BatchdTrainingDiverges, eval_time: 40m}
      - alertname: BatchdTrainingDiverges
        eval_time: 65m
        exp_alerts:
          - exp_labels: {id: bad, severity: warning}
            exp_annotations: {summary: "The loss of job bad has doubled in half an hour. Try a lower learning rate."}

  - interval: 1m
    input_series:
      - {series: 'batchd_suite_regressions{suite="quick",instance="a"}', values: 0x9 2x20}
      - {series: 'batchd_suite_regressions{suite="quick",instance="b"}', values: 0x9 2x20}
      - {series: 'batchd_suite_failed_cells{suite="quick"}', values: 0x9 1x20}
      - {series: 'batchd_suite_history_readable{suite="quick"}', values: 1x30}
      - {series: 'batchd_suite_skipped_runs_total{suite="quick"}', values: 3x5 _x10 4x15}
    alert_rule_test:
      - {alertname: BatchdSuiteRegressed, eval_time: 5m}
      - {alertname: BatchdSuiteFails, eval_time: 5m}
      - {alertname: BatchdSuiteSkipped, eval_time: 5m}
      - alertname: BatchdSuiteRegressed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {suite: quick, severity: warning}
            exp_annotations: {summary: "The suite quick is worse than its baseline. See its report; batchd bench --accept moves the baseline."}
      - alertname: BatchdSuiteFails
        eval_time: 20m
        exp_alerts:
          - exp_labels: {suite: quick, severity: warning}
            exp_annotations: {summary: "The suite quick has failed cells or a damaged history. See its report."}
      - alertname: BatchdSuiteSkipped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {suite: quick, severity: warning}
            exp_annotations: {summary: "The suite quick has skipped a night in the last two days. Its report says why."}
