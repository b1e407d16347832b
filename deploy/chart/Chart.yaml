apiVersion: v2
name: tracelet
description: An eBPF tracing agent for Kubernetes, driven by kubectl
version: 0.1.0
appVersion: 0.1.0
keywords: [ebpf, tracing, observability]
