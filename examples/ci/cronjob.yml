# One of these for each repo. The image is yours: git, gh, loopd and whatever the service needs to run.
# The Secret holds GH_TOKEN and a provider's key.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: loopd-shop
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: loopd-shop
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0 # a second try would pay for the same failure again
      activeDeadlineSeconds: 4500
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
          containers:
            - name: loopd
              image: registry.example.com/shop-loopd:1
              workingDir: /clone
              command:
                - sh
                - -ec
                - |
                  git -c 'credential.helper=!gh auth git-credential' clone --quiet "$REPO_URL" repo
                  cd repo
                  python3 .github/loopd/pull_request.py fetch
                  status=0
                  env -u GH_TOKEN loopd run --propose --json > ../report.json || status=$?
                  LOOPD_REPORT=../report.json python3 .github/loopd/pull_request.py
                  exit "$status"
              env:
                - { name: REPO_URL, value: "https://github.com/OWNER/shop.git" }
                - { name: LOOP_STATE_DIR, value: /state }
                - { name: HOME, value: /clone }
              envFrom:
                - secretRef:
                    name: loopd-shop
              resources:
                requests: { cpu: "1", memory: 1Gi }
                limits: { memory: 2Gi }
              volumeMounts:
                - { name: clone, mountPath: /clone }
                - { name: state, mountPath: /state }
          volumes:
            - name: clone
              emptyDir: {}
            - name: state
              persistentVolumeClaim:
                claimName: loopd-shop
