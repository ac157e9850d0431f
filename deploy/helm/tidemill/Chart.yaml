apiVersion: v2
name: tidemill
description: A Tidemill session cluster, whose JobManager makes pods for TaskManagers as its jobs need them
type: application
version: 0.1.0
appVersion: 0.1.0
