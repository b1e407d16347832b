# The application of docs/tour.md. Each of its two parts has something wrong with it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: busybox:1.37
          env:
            - name: ADDRESS
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          command:
            - /bin/sh
            - -c
            - |
              mkdir /tmp/www && echo welcome >/tmp/www/index.html
              /bin/httpd -p 8080 -h /tmp/www
              /bin/sha256sum /dev/zero &
              while true; do
                /bin/wget -qO /dev/null "http://$ADDRESS:8080/" "http://$ADDRESS:8080/cart/$RANDOM"
                /bin/cat /etc/shop/flags
                /bin/sleep 1
              done 2>/dev/null
          resources:
            requests: {cpu: 10m}
            limits: {cpu: 200m}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: busybox:1.37
          command: [/bin/sh, -c, "/bin/sleep 5; . /etc/shop/worker.conf"]
