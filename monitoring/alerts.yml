groups:
  - name: songbox
    rules:
      - alert: SongboxDown
        expr: up{job="songbox"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The daemon at {{ $labels.instance }} does not answer, so nothing may be recorded."
      - alert: SongboxNotListening
        expr: songbox_listening == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) gets no audio. Check its sound card."
      - alert: SongboxDiskFailing
        expr: songbox_disk_failing == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its disk, and is holding song in memory."
      - alert: SongboxDatabaseDamaged
        expr: songbox_database_damaged == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has set a damaged database aside, and begun a new one."
      - alert: SongboxStateDisplaced
        expr: songbox_state_displaced == 1
        labels: {severity: critical}
        annotations:
          summary: "The files of {{ $labels.instance }} were moved or deleted while in use. Its log says more."
      - alert: SongboxDataLost
        expr: songbox_alert{alert="data_lost"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) has lost records or song. Export its losses."
      - alert: SongboxSongNotSaved
        expr: songbox_alert{alert="song_not_saved"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The song of {{ $labels.box }} ({{ $labels.bird }}) is waiting in memory. Check the disk."
      - alert: SongboxDiskNearlyFull
        expr: songbox_disk_free_bytes < 10e9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has under 10 GB free."
      - alert: SongboxDataDropped
        expr: increase(songbox_store_dropped_total[1h]) > 0 or increase(songbox_song_dropped_seconds_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has dropped song or records that its disk would not take."
      - alert: SongboxLosingAudio
        expr: increase(songbox_lost_seconds_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) has lost audio. Check its card and the load on the computer."
      - alert: SongboxReloadFailed
        expr: songbox_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new config. Its log says why."
      - alert: SongboxBadModel
        expr: songbox_alert{alert="bad_model"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) is recorded but not labelled. Mend its model and reload."
      - alert: SongboxBadBaseline
        expr: songbox_alert{alert="bad_baseline"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) cannot use its baseline. Mend the file and reload."
      - alert: SongboxNoFeedback
        expr: songbox_alert{alert="no_feedback"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) has targets that do not work. Check its output card."
      - alert: SongboxNoSync
        expr: songbox_alert{alert="no_sync"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) has no usable sync pulses. Check their cable and card."
      - alert: SongboxPlaybacksDropped
        expr: >-
          sum without (outcome) (increase(songbox_triggers_total{outcome=~"late|gap|capped|failed|interrupted"}[1h]))
          > 3 + 0.05 * sum without (outcome) (increase(songbox_triggers_total[1h]))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) missed over 5% of the playbacks of {{ $labels.target }}."
      - alert: SongboxNoPlayback
        expr: songbox_alert{alert="no_playback"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) has playlists that cannot play. See songbox status."
      - alert: SongboxPresentationsInterrupted
        expr: >-
          sum without (outcome) (increase(songbox_presentations_total{outcome="interrupted"}[1h]))
          > 2 + 0.05 * sum without (outcome) (increase(songbox_presentations_total[1h]))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) cut short over 5% of the sounds of {{ $labels.playlist }}."
      - alert: SongboxDeadMicrophone
        expr: songbox_alert{alert="dead_microphone"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) has a dead input. Check the microphone, its cable and its power."
      - alert: SongboxClipping
        expr: songbox_alert{alert="clipping"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) is clipping. Turn the gain down."
      - alert: SongboxNotSinging
        expr: songbox_alert{alert="not_singing"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) has stopped singing, though its microphone works."
      - alert: SongboxLabelsDrifted
        expr: songbox_alert{alert="labels_drifted"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) is labelled less surely than in validation."
      - alert: SongboxUnfamiliarSong
        expr: songbox_alert{alert="unfamiliar_song"} == 1
        for: 30m  # a spell of wing flapping passes
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) has song that fits no configured bird."
      - alert: SongboxWrongBird
        expr: songbox_sounds_like_info == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) sounds like {{ $labels.sounds_like }}. Check the cables and the birds."
      - alert: SongboxGrammarChanged
        expr: time() - songbox_grammar_change_timestamp_seconds < 6 * 3600
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) has changed how often {{ $labels.next }} follows {{ $labels.context }}."
      - alert: SongboxMeasureChanged
        expr: time() - songbox_measure_change_timestamp_seconds < 6 * 3600
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.box }} ({{ $labels.bird }}) has changed the {{ $labels.measure }} of {{ $labels.label }}."
