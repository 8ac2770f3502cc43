# For KubeRay. Push the image of cluster/Dockerfile first. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: a3c-pong
spec:
  # A retry makes a new cluster, so the run lives in a bucket and the command resumes.
  entrypoint: a3c train pong workers=32 wait_seconds=600 --out s3://BUCKET/pong --resume
  backoffLimit: 10
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: REGISTRY/a3c:latest
              envFrom:
                - secretRef:
                    name: a3c-bucket # AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: REGISTRY/a3c:latest
                resources:
                  limits: {cpu: "8", memory: 8Gi}
