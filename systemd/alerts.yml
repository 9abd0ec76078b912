# These alert rules for Prometheus are installed as share/fluorod/alerts.yml, and expect a job named
# fluorod. They fire for every lost or incomplete frame, and for a daemon that needs attention.
#
# Set the thresholds of FluorodSlow, FluorodNearItsLimit and FluorodOldCalibration to suit your
# detector. If it needs no dark or flat, take `offset` or `gain` out of the chain, or
# FluorodUncalibrated will fire. FluorodSeriesCutShort is only a warning, because an acquisition that
# was stopped on purpose looks the same.
groups:
  - name: fluorod
    rules:
      - alert: FluorodDown
        expr: up{job="fluorod"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: FluorodStuck
        expr: fluorod_stuck == 1
        labels: {severity: critical}
        annotations:
          summary: "No frame leaves {{ $labels.instance }}; /healthz says what holds them"

      - alert: FluorodDropsFrames
        expr: increase(fluorod_frames_dropped_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} drops frames: {{ $labels.cause }}"

      - alert: FluorodRejectsFrames
        expr: increase(fluorod_frames_rejected_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} rejects frames: {{ $labels.cause }}"

      # Not increase(), since the count falls when a frame comes after all.
      - alert: FluorodMissesFrames
        expr: fluorod_frames_missing > min_over_time(fluorod_frames_missing[5m])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Frames never reach {{ $labels.instance }}"

      - alert: FluorodDropsConnections
        expr: increase(fluorod_input_cut_off_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A connection to {{ $labels.endpoint }} ended with messages unread"

      - alert: FluorodSeriesCutShort
        expr: increase(fluorod_input_series_aborted_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A series on {{ $labels.endpoint }} may have lost its last frames"

      - alert: FluorodIncompleteFrames
        expr: increase(fluorod_frames_incomplete_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The sender on {{ $labels.endpoint }} loses packets"

      - alert: FluorodRecordingFailed
        expr: increase(fluorod_recordings_failed_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "An error has ended a recording of {{ $labels.instance }}; its log has the cause"

      # Not increase(), since an endpoint may have no sample before its first refusal.
      - alert: FluorodRefusesPeers
        expr: fluorod_access_refused_total > (fluorod_access_refused_total offset 5m or 0 * fluorod_access_refused_total)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.endpoint }} refuses a peer; the log of {{ $labels.instance }} says why"

      - alert: FluorodUncalibrated
        expr: increase(fluorod_frames_uncalibrated_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Results of {{ $labels.instance }} lack their dark or flat"

      - alert: FluorodRestarted
        expr: resets(fluorod_uptime_seconds[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted; its log tells of any frames lost"

      # One frame's time at 30 frames/s. Choose your own.
      - alert: FluorodSlow
        expr: histogram_quantile(0.99, rate(fluorod_latency_seconds_bucket[5m])) > 0.033
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "One frame in a hundred takes {{ $labels.instance }} more than 33 ms"

      - alert: FluorodNearItsLimit
        expr: fluorod_busy_ratio > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has little to spare in the {{ $labels.part }}"

      - alert: FluorodOldCalibration
        expr: fluorod_calibration_age_seconds > 30 * 86400
        labels: {severity: info}
        annotations:
          summary: "A reference of {{ $labels.instance }} is more than 30 days old"
