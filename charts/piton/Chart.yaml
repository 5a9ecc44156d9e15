apiVersion: v2
name: piton
description: Keeps distributed jobs on Ascend NPUs running through hardware faults
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.21.0-0"
