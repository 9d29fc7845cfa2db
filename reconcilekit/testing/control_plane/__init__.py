"""A real kube-apiserver and etcd on this machine, with no Docker and no cluster."""
