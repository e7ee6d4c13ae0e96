container: app
memory: 64Mi
# MiB that the service fills as it starts.
fill: 0
