# Example rules for a scrape job named "vitalgate". They watch the feed, not the patients. Set the waits to suit the ward.
groups:
  - name: vitalgate
    rules:
      - alert: VitalgateDown
        expr: up{job="vitalgate"} == 0 or absent(up{job="vitalgate"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "vitalgate {{ $labels.instance }} does not answer: readings may not be reaching the chart"

      - alert: VitalgateWrongPatient
        expr: vitalgate_misplaced_messages > 0
        labels: {severity: critical}
        annotations:
          summary: "Messages may have gone to the wrong patient: run `vitalgate patient misplaced`"

      - alert: VitalgateStoreAtRisk
        expr: vitalgate_store_ok == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.instance }} is filling, failing or damaged: data is at risk"

      - alert: VitalgateBrokerDown
        expr: vitalgate_broker_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The MQTT broker {{ $labels.broker }} cannot be reached"

      - alert: VitalgateAdtDown
        expr: vitalgate_adt_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes no ADT messages, so it misses patients' moves"

      - alert: VitalgateDeviceNeedsPerson
        expr: vitalgate_device_needs_person == 1 unless on (instance) vitalgate_broker_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The device {{ $labels.device }} is down, silent or not to be trusted"

      - alert: VitalgateDestinationDown
        expr: vitalgate_destination_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} takes no messages; they wait on disk"

      - alert: VitalgateChartIsBehind
        expr: vitalgate_destination_oldest_age_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} is {{ $value | humanizeDuration }} behind"

      - alert: VitalgateMessagesParked
        expr: vitalgate_destination_parked_messages > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages for {{ $labels.destination }} are parked: run `vitalgate queue list`"

      - alert: VitalgateMessagesHeld
        expr: vitalgate_destination_held_messages > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Messages for {{ $labels.destination }} wait for a patient: run `vitalgate patient assign`"

      - alert: VitalgateNeedsAttention
        expr: vitalgate_problems > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had a problem for half an hour: run `vitalgate status`"
