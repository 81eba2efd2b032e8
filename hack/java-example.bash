# shellcheck shell=bash
# What hack/spring and hack/dubbo share: a Java example on a real kubelet with real Nacos, and a count of its
# callers' failed requests. The script that sources this sets these first:
#
#   example   the example's folder
#   app       the provider's Deployment, and its policy; the callers are in the namespace $app-callers
#   callers   the callers' Deployments, without "$app-"
#   linger    the seconds for which a count goes on after a change
#   setting   the variable that tells a pod where Nacos is, as NAME=PREFIX

work=$PWD/bin/${0##*/}

if [[ ${1:-} != --inside ]]; then
  rm -rf "$work"
  ARCHES=$(go env GOHOSTARCH) hack/image build "$work"
  go build -o "$work/" ./cmd/kubectl-nacos
  mvn --quiet --batch-mode --file "$example" package
  hack/nacos-server --install
  hack/tool helm >/dev/null
  echo "Starting the cluster and Nacos. Their logs, and the callers', are in bin/${0##*/}/logs."
  CLUSTER_LOGS=$work/logs exec hack/one-node-cluster "hack/${0##*/}" --inside
fi

nacos=$NODE_IP:8848
missed=0
export PATH=$work:$PATH NACOS_URL=http://$nacos no_proxy='*'

start_nacos() {
  hack/nacos-server "$@" --address "$NODE_IP" --dir /run/nacos -XX:TieredStopAtLevel=1 >>"$CLUSTER_LOGS/nacos.log" 2>&1 &
  nacos_pid=$!
  hack/await-nacos "$NACOS_URL"
}

# borrow_java JAR METADATA: a patch that runs a jar of the example on the node's own JDK, for want of an image.
borrow_java() {
  local java mounts='' volumes='' path count=0
  java=$(realpath "$(command -v java)")
  for path in /usr /lib /lib64 /etc/java-* "${java%/bin/java}" "$PWD/$example"; do
    [[ -e $path ]] || continue
    count=$((count + 1))
    mounts+="{name: host-$count, mountPath: '$path', readOnly: true}, "
    volumes+="{name: host-$count, hostPath: {path: '$path'}}, "
  done
  cat <<YAML
apiVersion: apps/v1
kind: Deployment
metadata: $2
spec:
  template:
    spec:
      volumes: [$volumes{name: tmp, emptyDir: {}}]
      containers:
        - name: app
          image: local/busybox:1
          command: ['$java', -Xmx256m, -XX:+UseSerialGC, -XX:TieredStopAtLevel=1, -Duser.home=/tmp, -jar, '$PWD/$example/$1']
          env: [{name: ${setting%%=*}, value: '${setting#*=}$nacos'}]
          volumeMounts: [$mounts{name: tmp, mountPath: /tmp}]
YAML
}

# start_example PROVIDER_JAR CALLER_JAR...
start_example() {
  local i jars=("${@:2}") patches='{path: provider.yaml}'
  mkdir "$work/overlay"
  borrow_java "$1" "{name: $app}" >"$work/overlay/provider.yaml"
  for i in "${!callers[@]}"; do
    borrow_java "${jars[i]}" "{name: $app-${callers[i]}, namespace: $app-callers}" >"$work/overlay/${callers[i]}.yaml"
    patches+=", {path: ${callers[i]}.yaml}"
  done
  echo "{resources: [../../../$example/manifests], patches: [$patches]}" >"$work/overlay/kustomization.yaml"
  # Callers start last, so that none caches a provider that is still warming up.
  kubectl kustomize "$work/overlay" >"$work/example.yaml"
  kubectl apply --filename "$work/example.yaml" --selector 'app.kubernetes.io/component!=caller'
  await_rollout
  kubectl apply --filename "$work/example.yaml"
  kubectl rollout status deployment --namespace "$app-callers" --timeout 5m
}

install_registrar() {
  ctr images import "$work"/nacos-registrar-*.tar
  "$(hack/tool helm)" install nacos-registrar charts/nacos-registrar --namespace nacos-registrar-system --create-namespace \
    --set "nacos.url=$NACOS_URL" --wait
}

await_rollout() { kubectl rollout status "deployment/$app" --timeout 5m; }
await_policy() { kubectl wait "registrationpolicy/$app" --timeout 3m --for "$1"; }

# await_pods REGISTERED SELF_REGISTERED: without it, a step that moved no pod could pass.
await_pods() {
  await_rollout
  await_policy "jsonpath={.status.registered}=$1"
  await_policy "jsonpath={.status.selfRegistered}=$2"
}

roll_out() {
  kubectl rollout restart deployment
  await_rollout
}

# move_to_policy [INIT_FLAG...]
move_to_policy() {
  kubectl nacos init --all --nacos-url "$NACOS_URL" "$@" >"$work/policies.yaml"
  kubectl apply -f "$work/policies.yaml" && kubectl rollout restart deployment
  await_pods "$(kubectl get "deployment/$app" --output 'jsonpath={.spec.replicas}')" 0
  await_policy condition=Protected
}

counts() {
  local ip
  ip=$(kubectl get pods --namespace "$app-callers" --selector "app=$app-$1" --output 'jsonpath={.items[0].status.podIP}')
  curl --silent --show-error --fail "http://$ip:8080/counts"
}

await_old_pods_gone() {
  local pod
  for pod in $(kubectl get pods --output 'jsonpath={.items[?(@.metadata.deletionTimestamp)].metadata.name}'); do
    kubectl wait "pod/$pod" --for delete --timeout 2m
  done
}

# count TITLE COMMAND...: prints what failed from the start of COMMAND until a while after its end, and leaves it in `failed`.
count() {
  local i before=() now sent
  for i in "${!callers[@]}"; do before[i]=$(counts "${callers[i]}"); done
  {
    echo "== $(date +%T) $1"
    "${@:2}"
    sleep "$linger"
    await_old_pods_gone
  } >>"$CLUSTER_LOGS/steps.log"
  title=$1
  printf '%-44s' "$title"
  for i in "${!callers[@]}"; do
    now=$(counts "${callers[i]}")
    failed[i]=$((${now% *} - ${before[i]% *})) sent=$((${now#* } - ${before[i]#* }))
    printf '%7d of %5d' "${failed[i]}" $sent
    ((sent >= 10 * linger)) || { echo " The ${callers[i]} sent too few requests to show anything."; exit 1; }
  done
  echo
}

# expect OPERATOR LIMIT...: judges the last count, with a limit for each caller.
expect() {
  local i limits=("${@:2}")
  for i in "${!callers[@]}"; do
    ((failed[i] $1 limits[i])) && continue
    echo "MISSED: $title: the ${callers[i]} lost ${failed[i]}, which must be $1 ${limits[i]}"
    missed=1
  done
}

save_logs() {
  local module
  for module in "${callers[@]}"; do
    kubectl logs --namespace "$app-callers" "deployment/$app-$module" >"$CLUSTER_LOGS/$module.log" || true
  done
  kubectl logs --namespace nacos-registrar-system --selector app.kubernetes.io/name=nacos-registrar --tail -1 >"$CLUSTER_LOGS/controller.log"
  kubectl get pods,events,nacos --output yaml >"$CLUSTER_LOGS/objects.yaml" || true
}

trap save_logs EXIT
