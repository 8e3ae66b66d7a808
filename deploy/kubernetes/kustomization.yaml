# Workers, the console and the daily prune, for a Temporal and a bucket that you already have.
# See docs/operating.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: surefoot
labels:
  - pairs: { app.kubernetes.io/name: surefoot }
    includeSelectors: true

resources: [namespace.yaml, worker.yaml, console.yaml, prune.yaml]

images:
  - name: surefoot
    newName: registry.example.com/surefoot
    newTag: 0.2.0

configMapGenerator:
  - name: surefoot
    literals:
      - TEMPORAL_ADDRESS=temporal-frontend.temporal:7233
      - TEMPORAL_NAMESPACE=default
      - SUREFOOT_STORE=s3://your-bucket/surefoot
      - SUREFOOT_MODEL=gpt-5-mini
