# Alerts for batchd. They assume a scrape job called batchd, as in prometheus.yml.
groups:
  - name: batchd
    rules:
      - alert: BatchdDown
        expr: up{job="batchd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the token. Its jobs resume when it is back."

      - alert: BatchdDeviceLost
        expr: batchd_device_up == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} is set aside. Check the log and nvidia-smi, then restart the daemon."

      - alert: BatchdWorkerRestarting
        expr: increase(batchd_worker_restarts_total[15m]) > 2.5
        labels: {severity: warning}
        annotations:
          summary: "The worker of {{ $labels.device }} on {{ $labels.instance }} keeps restarting. The log has its last words."

      - alert: BatchdStalled
        expr: >
          sum by (instance) (batchd_queue_inputs{class!="train"}) > 0
          and sum by (instance) (increase(batchd_batches_total[5m])) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has inputs waiting, and finishes no batch."

      - alert: BatchdLiveRequestsWait
        expr: >
          rate(batchd_queue_wait_seconds_sum{class="live"}[5m])
          / rate(batchd_queue_wait_seconds_count{class="live"}[5m]) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Live requests on {{ $labels.instance }} wait over 2 s for a device. Lower --batch-tokens, or add devices."

      - alert: BatchdOverloaded
        expr: sum by (instance) (rate(batchd_http_requests_total{code="429"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is turning requests away with 429."

      - alert: BatchdRequestsFail
        # TEI's routes report a failure of the model as 424.
        expr: >
          sum by (instance) (rate(batchd_http_requests_total{code=~"5..|424"}[5m]))
          / sum by (instance) (rate(batchd_http_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the requests to {{ $labels.instance }} fail. See its log."

      - alert: BatchdJobFailed
        # Every host of a cluster reports the same jobs.
        expr: max by (job) (batchd_jobs{state="failed"} - min_over_time(batchd_jobs{state="failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A job has failed. See batchd jobs ls, then batchd jobs retry."

      - alert: BatchdJobsNotStarting
        expr: max by (job) (batchd_jobs{state="queued"}) > 0 and max by (job) (batchd_jobs{state="running"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Jobs are queued and none runs. batchd jobs show says what each waits for."

      - alert: BatchdTrainingDiverges
        expr: >
          max by (id) (avg_over_time(batchd_training_loss[10m]))
          > 2 * max by (id) (avg_over_time(batchd_training_loss[10m] offset 30m)) + 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The loss of job {{ $labels.id }} has doubled in half an hour. Try a lower learning rate."

      - alert: BatchdSuiteRegressed
        expr: max by (suite) (batchd_suite_regressions) > 0
        labels: {severity: warning}
        annotations:
          summary: "The suite {{ $labels.suite }} is worse than its baseline. See its report; batchd bench --accept moves the baseline."

      - alert: BatchdSuiteFails
        expr: max by (suite) (batchd_suite_failed_cells) > 0 or min by (suite) (batchd_suite_history_readable) == 0
        labels: {severity: warning}
        annotations:
          summary: "The suite {{ $labels.suite }} has failed cells or a damaged history. See its report."

      - alert: BatchdSuiteSkipped
        # Not increase(): a daemon that was down has no samples from just before the night that it missed.
        expr: max by (suite) (batchd_suite_skipped_runs_total) > min by (suite) (min_over_time(batchd_suite_skipped_runs_total[2d]))
        labels: {severity: warning}
        annotations:
          summary: "The suite {{ $labels.suite }} has skipped a night in the last two days. Its report says why."
