apiVersion: v2
name: flakescope
description: Tells a team why its end-to-end tests fail and what to change
type: application
version: 0.1.0
appVersion: "0.1.0"
