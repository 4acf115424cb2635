# promtool test rules monitoring/alerts_test.yml
# Each series is healthy for ten minutes, and then not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: up{job="songbox",instance="rig1"}
        values: 1x10 0x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxDown}
      - eval_time: 20m
        alertname: SongboxDown
        exp_alerts:
          - exp_labels: {job: songbox, instance: rig1, severity: critical}
            exp_annotations:
              summary: The daemon at rig1 does not answer, so nothing may be recorded.
  - interval: 1m
    input_series:
      - series: songbox_listening{box="box1",bird="finch"}
        values: 1x10 0x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxNotListening}
      - eval_time: 20m
        alertname: SongboxNotListening
        exp_alerts:
          - exp_labels: {box: box1, bird: finch, severity: critical}
            exp_annotations:
              summary: box1 (finch) gets no audio. Check its sound card.
  - interval: 1m
    input_series:
      - series: songbox_disk_failing{instance="rig1"}
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxDiskFailing}
      - eval_time: 20m
        alertname: SongboxDiskFailing
        exp_alerts:
          - exp_labels: {instance: rig1, severity: critical}
            exp_annotations:
              summary: rig1 cannot write to its disk, and is holding song in memory.
  - interval: 1m
    input_series:
      - series: songbox_disk_free_bytes{instance="rig1"}
        values: 50000000000x10 1000000000x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxDiskNearlyFull}
      - eval_time: 20m
        alertname: SongboxDiskNearlyFull
        exp_alerts:
          - exp_labels: {instance: rig1, severity: warning}
            exp_annotations:
              summary: rig1 has under 10 GB free.
  - interval: 1m
    input_series:
      - series: songbox_song_dropped_seconds_total{instance="rig1"}
        values: 0x10 0+5x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxDataDropped}
      - eval_time: 20m
        alertname: SongboxDataDropped
        exp_alerts:
          - exp_labels: {instance: rig1, severity: critical}
            exp_annotations:
              summary: rig1 has dropped song or records that its disk would not take.
  - interval: 1m
    input_series:
      - series: songbox_lost_seconds_total{box="box1",bird="finch"}
        values: 0x10 0+5x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxLosingAudio}
      - eval_time: 20m
        alertname: SongboxLosingAudio
        exp_alerts:
          - exp_labels: {box: box1, bird: finch, severity: warning}
            exp_annotations:
              summary: box1 (finch) has lost audio. Check its card and the load on the computer.
  - interval: 1m
    input_series:
      - series: songbox_reload_failed{instance="rig1"}
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxReloadFailed}
      - eval_time: 20m
        alertname: SongboxReloadFailed
        exp_alerts:
          - exp_labels: {instance: rig1, severity: warning}
            exp_annotations:
              summary: rig1 refused its new config. Its log says why.
  - interval: 1m
    input_series:
      - series: songbox_alert{alert="dead_microphone",box="box1",bird="finch"}
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxDeadMicrophone}
      - eval_time: 20m
        alertname: SongboxDeadMicrophone
        exp_alerts:
          - exp_labels: {alert: dead_microphone, box: box1, bird: finch, severity: critical}
            exp_annotations:
              summary: box1 (finch) has a dead input. Check the microphone, its cable and its power.
  - interval: 1m
    input_series:
      - series: songbox_alert{alert="clipping",box="box1",bird="finch"}
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxClipping}
      - eval_time: 20m
        alertname: SongboxClipping
        exp_alerts:
          - exp_labels: {alert: clipping, box: box1, bird: finch, severity: warning}
            exp_annotations:
              summary: box1 (finch) is clipping. Turn the gain down.
  - interval: 1m
    input_series:
      - series: songbox_alert{alert="not_singing",box="box1",bird="finch"}
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxNotSinging}
      - eval_time: 20m
        alertname: SongboxNotSinging
        exp_alerts:
          - exp_labels: {alert: not_singing, box: box1, bird: finch, severity: warning}
            exp_annotations:
              summary: box1 (finch) has stopped singing, though its microphone works.
  - interval: 1m
    input_series:
      - series: songbox_alert{alert="labels_drifted",box="box1",bird="finch"}
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxLabelsDrifted}
      - eval_time: 20m
        alertname: SongboxLabelsDrifted
        exp_alerts:
          - exp_labels: {alert: labels_drifted, box: box1, bird: finch, severity: warning}
            exp_annotations:
              summary: box1 (finch) is labelled less surely than in validation.
  - interval: 1m
    input_series:
      - series: songbox_alert{alert="unfamiliar_song",box="box1",bird="finch"}
        values: 0x10 1x40
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxUnfamiliarSong}
      - eval_time: 50m
        alertname: SongboxUnfamiliarSong
        exp_alerts:
          - exp_labels: {alert: unfamiliar_song, box: box1, bird: finch, severity: warning}
            exp_annotations:
              summary: box1 (finch) has song that fits no configured bird.
  - interval: 1m
    input_series:
      - series: songbox_sounds_like_info{box="box1",bird="finch",sounds_like="other"}
        values: _x11 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxWrongBird}
      - eval_time: 20m
        alertname: SongboxWrongBird
        exp_alerts:
          - exp_labels: {box: box1, bird: finch, sounds_like: other, severity: critical}
            exp_annotations:
              summary: box1 (finch) sounds like other. Check the cables and the birds.
  - interval: 1m
    input_series:
      - series: songbox_grammar_change_timestamp_seconds{box="box1",bird="finch",context="c d",next="e"}
        values: _x11 660x420
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxGrammarChanged}
      - eval_time: 20m
        alertname: SongboxGrammarChanged
        exp_alerts:
          - exp_labels: {box: box1, bird: finch, context: c d, next: e, severity: info}
            exp_annotations:
              summary: box1 (finch) has changed how often e follows c d.
      - {eval_time: 7h, alertname: SongboxGrammarChanged}
  - interval: 1m
    input_series:
      - series: songbox_measure_change_timestamp_seconds{box="box1",bird="finch",label="e",measure="pitch_hz"}
        values: _x11 660x420
    alert_rule_test:
      - eval_time: 20m
        alertname: SongboxMeasureChanged
        exp_alerts:
          - exp_labels: {box: box1, bird: finch, label: e, measure: pitch_hz, severity: info}
            exp_annotations:
              summary: box1 (finch) has changed the pitch_hz of e.
      - {eval_time: 7h, alertname: SongboxMeasureChanged}
  - interval: 1m
    input_series:
      - series: songbox_alert{alert="bad_model",box="box1",bird="finch"}
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxBadModel}
      - eval_time: 20m
        alertname: SongboxBadModel
        exp_alerts:
          - exp_labels: {alert: bad_model, box: box1, bird: finch, severity: critical}
            exp_annotations:
              summary: box1 (finch) is recorded but not labelled. Mend its model and reload.
  - interval: 1m
    input_series:
      - series: songbox_alert{alert="no_feedback",box="box1",bird="finch"}
        values: 0x10 1x10
      - series: songbox_triggers_total{box="box1",bird="finch",target="e",outcome="played"}
        values: 0+20x20
      - series: songbox_triggers_total{box="box1",bird="finch",target="e",outcome="late"}
        values: 0+0.5x10 15+10x9
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxNoFeedback}
      - {eval_time: 10m, alertname: SongboxPlaybacksDropped}
      - eval_time: 20m
        alertname: SongboxNoFeedback
        exp_alerts:
          - exp_labels: {alert: no_feedback, box: box1, bird: finch, severity: critical}
            exp_annotations:
              summary: box1 (finch) has targets that do not work. Check its output card.
      - eval_time: 20m
        alertname: SongboxPlaybacksDropped
        exp_alerts:
          - exp_labels: {box: box1, bird: finch, target: e, severity: warning}
            exp_annotations:
              summary: box1 (finch) missed over 5% of the playbacks of e.
  - interval: 1m
    input_series:
      - series: songbox_alert{alert="bad_baseline",box="box1",bird="finch"}
        values: 0x10 1x10
      - series: songbox_database_damaged{instance="rig1"}
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxBadBaseline}
      - {eval_time: 10m, alertname: SongboxDatabaseDamaged}
      - eval_time: 20m
        alertname: SongboxBadBaseline
        exp_alerts:
          - exp_labels: {alert: bad_baseline, box: box1, bird: finch, severity: warning}
            exp_annotations:
              summary: box1 (finch) cannot use its baseline. Mend the file and reload.
      - eval_time: 20m
        alertname: SongboxDatabaseDamaged
        exp_alerts:
          - exp_labels: {instance: rig1, severity: critical}
            exp_annotations:
              summary: rig1 has set a damaged database aside, and begun a new one.
  - interval: 1m
    input_series:
      - series: songbox_state_displaced{instance="rig1"}
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxStateDisplaced}
      - eval_time: 20m
        alertname: SongboxStateDisplaced
        exp_alerts:
          - exp_labels: {instance: rig1, severity: critical}
            exp_annotations:
              summary: The files of rig1 were moved or deleted while in use. Its log says more.
  - interval: 1m
    input_series:
      - series: songbox_alert{alert="data_lost",box="box1",bird="finch"}
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxDataLost}
      - eval_time: 20m
        alertname: SongboxDataLost
        exp_alerts:
          - exp_labels: {alert: data_lost, box: box1, bird: finch, severity: critical}
            exp_annotations:
              summary: box1 (finch) has lost records or song. Export its losses.
  - interval: 1m
    input_series:
      - series: songbox_alert{alert="song_not_saved",box="box1",bird="finch"}
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxSongNotSaved}
      - eval_time: 20m
        alertname: SongboxSongNotSaved
        exp_alerts:
          - exp_labels: {alert: song_not_saved, box: box1, bird: finch, severity: critical}
            exp_annotations:
              summary: The song of box1 (finch) is waiting in memory. Check the disk.
  - interval: 1m
    input_series:
      - series: songbox_alert{alert="no_sync",box="box1",bird="finch"}
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxNoSync}
      - eval_time: 20m
        alertname: SongboxNoSync
        exp_alerts:
          - exp_labels: {alert: no_sync, box: box1, bird: finch, severity: critical}
            exp_annotations:
              summary: box1 (finch) has no usable sync pulses. Check their cable and card.
  - interval: 1m
    input_series:
      - series: songbox_alert{alert="no_playback",box="box1",bird="finch"}
        values: 0x10 1x10
      - series: songbox_presentations_total{box="box1",bird="finch",playlist="tutor",outcome="played"}
        values: 0+6x20
      - series: songbox_presentations_total{box="box1",bird="finch",playlist="tutor",outcome="interrupted"}
        values: 0+0.2x10 4+2x9
    alert_rule_test:
      - {eval_time: 10m, alertname: SongboxNoPlayback}
      - {eval_time: 10m, alertname: SongboxPresentationsInterrupted}
      - eval_time: 20m
        alertname: SongboxNoPlayback
        exp_alerts:
          - exp_labels: {alert: no_playback, box: box1, bird: finch, severity: critical}
            exp_annotations:
              summary: box1 (finch) has playlists that cannot play. See songbox status.
      - eval_time: 20m
        alertname: SongboxPresentationsInterrupted
        exp_alerts:
          - exp_labels: {box: box1, bird: finch, playlist: tutor, severity: warning}
            exp_annotations:
              summary: box1 (finch) cut short over 5% of the sounds of tutor.
