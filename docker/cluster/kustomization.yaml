# Three nodes and three NATS servers. Build and push docker/Dockerfile, name the image below, and:
#   kubectl create secret generic learnd \
#     --from-literal=api-key=$(openssl rand -hex 24) --from-literal=nats-password=p$(openssl rand -hex 24)
#   kubectl apply -k docker/cluster
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes/nats.yaml, kubernetes/learnd.yaml]
configMapGenerator:
  - name: nats
    files: [nats.conf]
images:
  - name: learnd
    newName: registry.example.com/learnd
    newTag: 0.1.0
