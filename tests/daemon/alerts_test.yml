# For `promtool test rules`. Each rule fires for the instance "bad", and none for "good".
rule_files: [../../systemd/alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="fluorod",instance="bad"}', values: 1x5 0x15}
      - {series: 'up{job="fluorod",instance="good"}', values: 1x19 0}
      - {series: 'up{job="other",instance="good"}', values: 0x20}
      - {series: 'fluorod_stuck{instance="bad"}', values: 0x19 1}
      - {series: 'fluorod_stuck{instance="good"}', values: 1x18 0 0}
      - {series: 'fluorod_frames_dropped_total{instance="bad",cause="overload"}', values: 0x19 1}
      - {series: 'fluorod_frames_dropped_total{instance="good",cause="overload"}', values: 0 7x19}
      - {series: 'fluorod_frames_rejected_total{instance="bad",cause="size"}', values: 3x19 4}
      - {series: 'fluorod_frames_rejected_total{instance="good",cause="size"}', values: 3x20}
      - {series: 'fluorod_frames_missing{instance="bad"}', values: 0x17 1x2}
      - {series: 'fluorod_frames_missing{instance="good"}', values: 2x17 5 2 2}
      - {series: 'fluorod_input_series_aborted_total{instance="bad"}', values: 0x19 1}
      - {series: 'fluorod_input_series_aborted_total{instance="good"}', values: 0 1x19}
      - {series: 'fluorod_input_cut_off_total{instance="bad"}', values: 0x19 1}
      - {series: 'fluorod_input_cut_off_total{instance="good"}', values: 0 1x19}
      - {series: 'fluorod_frames_incomplete_total{instance="bad"}', values: 0x19 1}
      - {series: 'fluorod_frames_incomplete_total{instance="good"}', values: 0 1x19}
      - {series: 'fluorod_recordings_failed_total{instance="bad"}', values: 0x19 1}
      - {series: 'fluorod_recordings_failed_total{instance="good"}', values: 0 1x19}
      - {series: 'fluorod_access_refused_total{instance="bad"}', values: _x19 1 1}
      - {series: 'fluorod_access_refused_total{instance="good"}', values: 0 1x19}
      - {series: 'fluorod_frames_uncalibrated_total{instance="bad"}', values: 0x19 1}
      - {series: 'fluorod_frames_uncalibrated_total{instance="good"}', values: 0 64x19}
      - {series: 'fluorod_uptime_seconds{instance="bad"}', values: 60+60x15 5+60x4}
      - {series: 'fluorod_uptime_seconds{instance="good"}', values: 5+60x20}
      - {series: 'fluorod_latency_seconds_bucket{instance="bad",le="0.025"}', values: 0+95x20}
      - {series: 'fluorod_latency_seconds_bucket{instance="bad",le="0.05"}', values: 0+100x20}
      - {series: 'fluorod_latency_seconds_bucket{instance="bad",le="+Inf"}', values: 0+100x20}
      - {series: 'fluorod_latency_seconds_bucket{instance="good",le="0.025"}', values: 0+995x20}
      - {series: 'fluorod_latency_seconds_bucket{instance="good",le="0.05"}', values: 0+1000x20}
      - {series: 'fluorod_latency_seconds_bucket{instance="good",le="+Inf"}', values: 0+1000x20}
      - {series: 'fluorod_busy_ratio{instance="bad",part="link"}', values: 0.9x20}
      - {series: 'fluorod_busy_ratio{instance="good",part="link"}', values: 0.2x18 1 1}
      - {series: 'fluorod_calibration_age_seconds{instance="bad"}', values: 2600000x20}
      - {series: 'fluorod_calibration_age_seconds{instance="good"}', values: 2500000x20}

    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FluorodDown",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodStuck",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodDropsFrames",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodRejectsFrames",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodMissesFrames",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodDropsConnections",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodSeriesCutShort",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodIncompleteFrames",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodRecordingFailed",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodRefusesPeers",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodUncalibrated",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodRestarted",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodSlow",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodNearItsLimit",instance="bad"}', value: 1}
          - {labels: '{alertname="FluorodOldCalibration",instance="bad"}', value: 1}

    alert_rule_test:
      - alertname: FluorodDropsFrames
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, cause: overload, severity: critical}
            exp_annotations: {summary: "bad drops frames: overload"}
