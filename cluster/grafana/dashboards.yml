apiVersion: 1
providers:
  - name: a3c
    type: file
    options:
      path: /dashboards
      foldersFromFilesStructure: true
