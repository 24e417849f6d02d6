# A Ray cluster for KubeRay 1.6 or later, which grows from no workers. See docs/cluster.md.
# Replace the image with yours, pushed to where the cluster can pull it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dqn-dynamic-results
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: dqn-dynamic
spec:
  rayVersion: "2.61.0"  # from 2.53, KubeRay's probes need no wget, which the image lacks
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        securityContext: {fsGroup: 1000}
        containers:
          - name: head
            image: &image dqn-dynamic:latest
            imagePullPolicy: IfNotPresent
            env: &environment
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              - {name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:9/"}
              - {name: OMP_NUM_THREADS, value: "1"}
            resources:
              limits: {cpu: "2", memory: 4Gi}
            volumeMounts:
              - {name: results, mountPath: /work}
        volumes:
          - name: results
            persistentVolumeClaim: {claimName: dqn-dynamic-results}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: worker
              image: *image
              imagePullPolicy: IfNotPresent
              env: *environment
              resources:
                limits: {cpu: "8", memory: 5Gi}
