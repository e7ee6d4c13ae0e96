# Only the controller may call. Triggers may reach any address but the clouds' metadata services:
# narrow egress to your brokers where tenants must not read each other's.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: trimtab-triggers, namespace: trimtab-system}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: trimtab-triggers}
  policyTypes: [Ingress, Egress]
  ingress:
  - from:
    - podSelector:
        matchLabels: {app.kubernetes.io/name: trimtab}
    ports:
    - {port: 9443}
  egress:
  # A node's DNS cache often has a link-local address.
  - ports:
    - {port: 53, protocol: UDP}
    - {port: 53, protocol: TCP}
  - to:
    - namespaceSelector: {}
    - ipBlock:
        cidr: 0.0.0.0/0
        except: [169.254.0.0/16, 100.100.100.200/32, 168.63.129.16/32]
    - ipBlock:
        cidr: ::/0
        except: ["fe80::/10", "fd00:ec2::/32", "fd20:ce::254/128"]
