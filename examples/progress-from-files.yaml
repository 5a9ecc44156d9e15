# Hang detection for a job that shows its progress only in files. Piton cannot read those, so a loop
# prints a line when the heartbeat file changes or torch_npu's collectives move on.
apiVersion: mindxdl.gitee.com/v1
kind: AscendJob
metadata:
  name: progress-from-files
  labels:
    framework: pytorch
    fault-scheduling: force
    fault-retry-times: "3"
  annotations:
    piton.sh/progress-text: "file progress:"
    piton.sh/on-hang: restart
spec:
  successPolicy: AllWorkers
  runPolicy:
    backoffLimit: 10
  replicaSpecs:
    Master:
      replicas: 1
      template: &trainer
        spec:
          containers:
            - name: ascend
              image: example.com/resnet:1
              command:
                - sh
                - -c
                - |
                  last_beat= last_total=0
                  while sleep "$PROGRESS_SECONDS"; do
                    beat=$(tail -n 1 "$HEARTBEAT_FILE" 2>/dev/null)
                    seqs=$(cat "$TORCH_HCCL_STATUS_SAVE_PATH"/torch_hccl_status-*.log 2>/dev/null |
                      grep -o '"seq": *[0-9]*' | tr -cs '0-9' ' ')
                    total=0
                    for seq in $seqs; do total=$((total + seq)); done
                    # A file is empty for a moment while it is rewritten, which is not progress.
                    beat=${beat:-$last_beat}
                    [ "$total" -gt "$last_total" ] || total=$last_total
                    if [ "$beat $total" != "$last_beat $last_total" ]; then
                      printf 'file progress: heartbeat %s, seq%s\n' "${beat:-none}" "${seqs:- none}"
                    fi
                    last_beat=$beat last_total=$total
                  done &
                  exec bash train.sh
              env:
                - name: PROGRESS_SECONDS
                  value: "10"
                # Your script writes something new here, such as its step.
                - name: HEARTBEAT_FILE
                  value: /run/progress/heartbeat
                - name: TORCH_HCCL_STATUS_SAVE_ENABLE
                  value: "1"
                - name: TORCH_HCCL_STATUS_SAVE_PATH
                  value: /run/progress
              resources:
                limits:
                  huawei.com/Ascend910: 8
              volumeMounts:
                - name: progress
                  mountPath: /run/progress
          volumes:
            # The pod's own, so that no file of another pod or an earlier attempt counts.
            - name: progress
              emptyDir: {}
    Worker:
      replicas: 1
      template: *trainer
