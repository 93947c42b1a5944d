# What a user of `harness-tui run --on CLUSTER` needs in the cluster's namespace:
#
#   kubectl --namespace agents apply --filename role.yaml
#   kubectl --namespace agents create rolebinding harness-tui --role harness-tui --user NAME
#
# Whoever can create a Job in a namespace can read every Secret there, so give runs their own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harness-tui
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, list, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create]
  # Only to say why a pod doesn't start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
