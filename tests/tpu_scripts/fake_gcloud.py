"""A fake `gcloud compute tpus`. Each host is a local home directory in which commands run.

The flags and errors come from the source of gcloud 528's general release. The cloud's
state and the injected faults are stored in $FAKE_CLOUD/state.
"""

# It starts hundreds of times, so it avoids slow imports: pathlib, json and signal.
# ruff: noqa: PTH103, PTH123

import fcntl
import marshal
import os
import sys
from contextlib import contextmanager, suppress

SIGKILL = 9
GLOBAL_FLAGS = "zone= project= quiet format= verbosity="
CREATE_FLAGS = (
    "accelerator-type= spot reserved labels= metadata= metadata-from-file= service-account= "
    "scopes= network= subnetwork= internal-ips description= tags= async"
)
FLAGS_BY_COMMAND = {
    "tpu-vm create": f"{CREATE_FLAGS} version= preemptible",
    "tpu-vm describe": "",
    "tpu-vm delete": "async",
    "tpu-vm ssh": "worker= command= ssh-flag= output-directory= internal-ip",
    "tpu-vm scp": "worker= scp-flag= recurse compress internal-ip",
    "queued-resources create": f"{CREATE_FLAGS} node-id= runtime-version= valid-until-duration=",
    "queued-resources describe": "",
    "queued-resources delete": "force async",
}
REQUIRED_FLAGS = {
    "tpu-vm create": "version accelerator-type",
    "queued-resources create": "node-id runtime-version accelerator-type",
}


@contextmanager
def open_cloud_state(root):
    with open(f"{root}/state", "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        cloud = marshal.loads(file.read())
        try:
            yield cloud
        finally:
            file.seek(0)
            file.write(marshal.dumps(cloud))
            file.truncate()


def list_home_directories(root, node):
    return [f"{root}/hosts/{node['serial']}-{worker}" for worker in range(node["hosts"])]


def power_off(home):
    with suppress(OSError, IndexError), open(f"{home}/electra-jax-host/pid") as file:
        os.killpg(int(file.read().split()[1]), SIGKILL)


def exit_with_error(message, code=1):
    print(f"ERROR: (gcloud) {message}", file=sys.stderr)
    sys.exit(code)


def parse_arguments(arguments):
    command = " ".join(arguments[2:4])
    if arguments[:2] != ["compute", "tpus"] or command not in FLAGS_BY_COMMAND:
        exit_with_error(f"Invalid choice: {arguments}", 2)
    known_flags, flags, positionals = f"{FLAGS_BY_COMMAND[command]} {GLOBAL_FLAGS}".split(), {}, []
    for argument in arguments[4:]:
        flag, equals, value = argument.removeprefix("--").partition("=")
        if not argument.startswith("-"):
            positionals.append(argument)
        elif flag + equals in known_flags:
            flags[flag] = value
        else:
            exit_with_error(f"unrecognized arguments: {argument}", 2)
    for flag in ["zone", *REQUIRED_FLAGS.get(command, "").split()]:
        if not flags.get(flag):
            exit_with_error(f"argument --{flag}: Must be specified.", 2)
    return command, positionals, flags


def consume_fault(cloud, fault):
    """Decrement the count of the injected `fault`, and return whether it was positive."""
    cloud[fault] = cloud.get(fault, 0) - 1
    return cloud[fault] >= 0


def start_node(root, cloud, flags):
    cloud["created_node_count"] += 1
    size = int(flags["accelerator-type"].rpartition("-")[2])
    host_count = max(1, size // 8)
    cloud["node"] = {
        "state": "READY",
        "serial": cloud["created_node_count"],
        "hosts": host_count,
        **flags,
    }
    for home in list_home_directories(root, cloud["node"]):
        os.makedirs(home)


def advance_queue(root, cloud):
    queue = cloud["queue"]
    if queue["state"] == "WAITING_FOR_RESOURCES" and not consume_fault(cloud, "queue_waits"):
        queue["state"] = "FAILED" if consume_fault(cloud, "queue_failures") else "PROVISIONING"
        if cloud.get("creation_errors"):
            queue.update(state="FAILED", error=cloud["creation_errors"].pop(0))
    elif queue["state"] == "PROVISIONING" and not consume_fault(cloud, "provisioning_waits"):
        start_node(root, cloud, queue["flags"])
        queue["state"] = "ACTIVE"


def describe_resource(resource, template):
    label = resource.get("flags", resource).get("labels", "").removeprefix("supervised=")
    if "flags" in resource:
        code, message = resource.get("error", ("", ""))
        fields = {
            "state.state": resource["state"],
            "state.failedData.error.code": code,
            "state.failedData.error.message": message,
            "tpu.nodeSpec[0].node.labels.supervised": label,
            "tpu.nodeSpec[0].node.acceleratorType": resource["flags"]["accelerator-type"],
        }
    else:
        host_count = resource["hosts"] if resource["state"] == "READY" else ""
        fields = {
            "state": resource["state"],
            "networkEndpoints.len()": host_count,
            "labels.supervised": label,
            "acceleratorType": resource["accelerator-type"],
            "runtimeVersion": resource.get("version") or resource["runtime-version"],
            "schedulingConfig.spot": "spot" in resource or "",
        }
    keys = template.removeprefix("value(").removesuffix(")").split(",")
    print(*(fields.get(key, "") for key in keys), sep="\t")


def run_resource_command(root, cloud, command, flags):
    group, verb = command.split()
    resource_type = "node" if group == "tpu-vm" else "queue"
    if verb == "create":
        cloud["project"] = os.environ.get("CLOUDSDK_CORE_PROJECT")
        if cloud["node"] or cloud[resource_type]:
            exit_with_error("ALREADY_EXISTS: Resource already exists")
        if consume_fault(cloud, "quota_errors"):
            exit_with_error("RESOURCE_EXHAUSTED: Quota limit has been exceeded.")
        if resource_type == "queue":
            cloud["queue"] = {"state": "WAITING_FOR_RESOURCES", "flags": flags}
        elif cloud.get("creation_errors"):
            code, message = cloud["creation_errors"].pop(0)
            exit_with_error(f'{{\n  "code": {code},\n  "message": "{message}"\n}}')
        elif consume_fault(cloud, "capacity_errors"):
            exit_with_error('{"code": 8, "message": "There is no more capacity in the zone"}')
        else:
            start_node(root, cloud, flags)
    elif not cloud[resource_type]:
        exit_with_error("NOT_FOUND: Resource was not found.")
    elif verb == "describe":
        describe_resource(cloud[resource_type], flags["format"])
        if resource_type == "queue":
            advance_queue(root, cloud)
        elif "polls_until_preemption" in cloud[resource_type] and not consume_fault(
            cloud[resource_type], "polls_until_preemption"
        ):
            cloud[resource_type]["state"] = "PREEMPTED"
    elif "quiet" not in flags:
        exit_with_error(
            "This prompt could not be answered because you are not in an interactive session."
        )
    elif resource_type == "node" and cloud["queue"]:
        exit_with_error("This node was created by a queued resource. Delete that instead.")
    elif cloud[resource_type]["state"] == "PROVISIONING" or consume_fault(cloud, "delete_failures"):
        exit_with_error("FAILED_PRECONDITION: It cannot be deleted in this state.")
    elif resource_type == "queue" and cloud["node"] and "force" not in flags:
        exit_with_error("FAILED_PRECONDITION: The queued resource has nodes.")
    else:
        for home in list_home_directories(root, cloud["node"]) if cloud["node"] else []:
            power_off(home)
        cloud["node"] = cloud["queue"] = None


def run_host_command(root, cloud, command, positionals, flags):
    node = cloud["node"]
    if not node or node["state"] != "READY":
        exit_with_error("This TPU does not exist, or has a terminal state.")
    worker_flag = flags.get("worker", "0")
    workers = range(node["hosts"]) if worker_flag == "all" else [int(worker_flag)]
    if command == "tpu-vm scp":
        program = ["bash", "-c", 'cp "$@" ~', "scp", *positionals[:-1]]
    else:
        program = ["bash", "-c", f"cd; {flags['command']}"]
    # A dropped connection makes gcloud run the entire command again.
    for _ in range(2 if cloud.get("repeat_ssh") else 1):
        child_pids = []
        for worker in set(workers) - set(node.get("unresponsive_workers", [])):
            environment = {
                "HOME": list_home_directories(root, node)[worker],
                "FAKE_WORKER": str(worker),
            }
            environment |= {"PATH": os.environ["PATH"], "FAKE_CLOUD": root}
            child_pids.append(os.posix_spawnp("bash", program, environment))
        codes = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in child_pids]
    sys.exit(255 if len(codes) < len(workers) else next(filter(None, codes), 0))


def main(root, arguments):
    if arguments == ["config", "get", "project"]:
        return print("test-project")
    with open_cloud_state(root) as cloud:
        cloud["calls"].append(" ".join(arguments[2:4]))
        if len(cloud["calls"]) > 1000:  # Kill a script that is in an infinite loop.
            os.killpg(0, SIGKILL)
        command, positionals, flags = parse_arguments(arguments)
        if consume_fault(cloud, "outages"):
            exit_with_error("There was a problem connecting to tpu.googleapis.com.")
        if command not in ("tpu-vm ssh", "tpu-vm scp"):
            return run_resource_command(root, cloud, command, flags)
    return run_host_command(root, cloud, command, positionals, flags)


if __name__ == "__main__":
    main(os.environ["FAKE_CLOUD"], sys.argv[1:])
