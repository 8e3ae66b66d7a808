apiVersion: v1
kind: Namespace
metadata:
  name: surefoot
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Give this account the bucket, through your cloud's workload identity.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: surefoot
automountServiceAccountToken: false
