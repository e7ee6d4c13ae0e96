# KEDA's scalers run what tenants configure, so this account has no role and its pod no token.
apiVersion: v1
kind: ServiceAccount
metadata: {name: trimtab-triggers, namespace: trimtab-system}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata: {name: trimtab-triggers, namespace: trimtab-system}
spec:
  selector: {app.kubernetes.io/name: trimtab-triggers}
  ports:
  - {name: polls, port: 9443, targetPort: polls}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trimtab-triggers
  namespace: trimtab-system
  labels: {app.kubernetes.io/name: trimtab-triggers}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: trimtab-triggers}
  template:
    metadata:
      labels: {app.kubernetes.io/name: trimtab-triggers}
    spec:
      serviceAccountName: trimtab-triggers
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: triggers
        image: trimtab-triggers # Set it under `images` in your Kustomization.
        ports:
        - {name: polls, containerPort: 9443}
        readinessProbe:
          tcpSocket: {port: polls}
        resources:
          requests: {cpu: 50m, memory: 256Mi}
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: key, mountPath: /etc/trimtab/triggers, readOnly: true}
        - {name: scratch, mountPath: /tmp}
      volumes:
      - name: key
        secret: {secretName: trimtab-triggers-key}
      # Kerberos and Cassandra want their credentials in files.
      - name: scratch
        emptyDir: {medium: Memory, sizeLimit: 64Mi}
