"""A function for each thing that is measured. Each takes the frames' side and returns figures."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import numpy as np

from bench import device_ring, eiger, formulas, jungfrau, kernels, modules, sparse
from bench.session import Child, Figures, Server, Session, peer_command, queue_for
from bench.targets import ARRANGEMENTS, RIVALS, kernel_us, rate
from harness import Daemon, find_program
from reference import REFERENCE_CHAIN

PACE_HZ = 30
LATENCY_WINDOWS = 8
VIEWERS = 10
VIEWER_WINDOWS = 3
DEVICE_WINDOWS = 3
MEMORY_FRAMES = 1_000_000
MEMORY_SIZE = 32
FLAT_BYTES = 1 << 20  # a leak of two bytes a frame exceeds it
REGULATED_CHAIN = REFERENCE_CHAIN.replace("defect", "defect | regulate k=1000")
WORST_MAP = "perkinelmer-defect-maps/PerkinElmerFull/BadPixelMap_t2.bpm.xml"
BALLAST = " | median size=5"

Measure = Callable[[Session, int], Figures]


def with_rates(figures: Figures, size: int) -> Figures:
    time_us = figures["kernel_us"]
    return {**figures, "frames_per_s": 1e6 / time_us, "us_per_megapixel": time_us * 1e6 / size**2}


def kernel_time(
    session: Session, size: int, chain: str = REFERENCE_CHAIN, backend: str = ""
) -> Figures:
    return with_rates(session.core("kernels", size, "--chain", chain, backend=backend), size)


def rival(session: Session, size: int, flags: tuple[str, ...]) -> Figures:
    try:
        return session.core("kernels", size, *flags, windows=0.2)
    except RuntimeError as error:
        if "lacks the instruction set" not in str(error):
            raise
        return {"skipped": str(error)}


def worst_map(session: Session, size: int) -> Figures:
    data = os.environ.get("FLUOROD_TEST_DATA")
    if not data:
        return {"skipped": "FLUOROD_TEST_DATA does not name a folder of real detector data"}
    return session.core("kernels", size, "--defects", Path(data, WORST_MAP))


def empty_map(session: Session, size: int) -> Figures:
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, np.zeros((size, size), bool))
        return session.core("kernels", size, "--defects", file.name)


def copies(session: Session, size: int) -> Figures:
    figures = session.core("copies", size)
    return {**figures, "copy_us": 1e6 / figures["frames_per_s"]}


def roundtrip(session: Session, size: int) -> Figures:
    flags = ("--chain", REFERENCE_CHAIN, "--rate", PACE_HZ)
    return session.core("roundtrip", size, *flags, windows=4)


def balance(session: Session, size: int) -> Figures:
    """Finds the chain whose kernels take as long as a frame's copies."""
    copy_rate = rate("copies", size).read(session.results)
    bare_us = kernel_us("kernels", size).read(session.results)
    if not (copy_rate and bare_us):
        raise RuntimeError("the copies and the kernels have to be measured first")
    copy_us, count = 1e6 / copy_rate, 3
    times_us = {0: bare_us}
    while count not in times_us and len(times_us) < 4:
        chain = REFERENCE_CHAIN + BALLAST * count
        times_us[count] = kernel_time(session, size, chain)["kernel_us"]
        count = max(round(count * (copy_us - bare_us) / (times_us[count] - bare_us)), 0)
    best = min(times_us, key=lambda each: abs(times_us[each] - copy_us))
    return {
        "chain": REFERENCE_CHAIN + BALLAST * best,
        "kernel_us": times_us[best],
        "copy_us": copy_us,
    }


def pipeline(session: Session, size: int, *, balanced: bool, flags: tuple[str, ...]) -> Figures:
    chain = session.results["balance"][str(size)].get("chain") if balanced else REFERENCE_CHAIN
    if not chain:
        raise RuntimeError("no balanced chain was found")
    return session.core("pipeline", size, "--chain", chain, *flags)


def through_ring(session: Session, daemon: Daemon, size: int, *flags: object) -> Figures:
    session.calibrate(daemon, size).control.timing(reset=True)
    figures = session.finish_load(
        session.start_load([daemon.ring], [daemon.ring], size, *flags), size
    )
    return {**figures, "timing": daemon.control.timing()}


def through_tcp(
    session: Session, server: Daemon | Server, size: int, cpus: Collection[int] = ()
) -> Figures:
    load = session.start_load(server.inputs, server.outputs, size, cpus=cpus)
    return session.finish_load(load, size)


def ring(session: Session, size: int, flags: tuple[object, ...] = ()) -> Figures:
    daemon = session.shared_daemon("ring", outputs=["ipc,pub"], ring=True)
    return through_ring(session, daemon, size, *flags)


def cpu_seconds(daemon: Daemon) -> float:
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def modes(session: Session, size: int, count: int) -> Figures:
    """Each mode has its own references and memory. The driver's stamps show if they are mixed."""
    daemon = session.calibrate(session.shared_daemon("modes", outputs=["ipc,pub"], ring=True), size)
    for name in "01":
        daemon.control.save_set(name, force=True)
    before_s, before = cpu_seconds(daemon), daemon.counts()["processed"]
    figures = through_ring(session, daemon, size, "--modes", count)
    frames = daemon.counts()["processed"] - before
    return {**figures, "frames_per_cpu_s": frames / max(cpu_seconds(daemon) - before_s, 0.01)}


def ring_python(session: Session, size: int) -> Figures:
    daemon = session.calibrate(session.shared_daemon("ring", outputs=["ipc,pub"], ring=True), size)
    command = [sys.executable, "-m", "bench.python_producer", daemon.ring, size, session.seconds]
    with Child(command) as child:
        return child.figures()


def ring_gpu(session: Session, size: int) -> Figures:
    daemon = session.calibrate(session.shared_daemon("ring", outputs=["ipc,pub"], ring=True), size)
    return device_ring.measure(daemon, size, DEVICE_WINDOWS * session.seconds)


def stack_python(session: Session, size: int) -> Figures:
    command = [sys.executable, "-m", "bench.python_stack", session.backend, size, session.seconds]
    with Child(command) as child:
        return child.figures()


def stack_cupy(session: Session, size: int) -> Figures:
    with Child(peer_command("cupy", "stack", size, session.seconds)) as child:
        return child.figures()


def ring_spin(session: Session, size: int, flags: tuple[object, ...] = ()) -> Figures:
    with session.new_daemon("--spin", outputs=["ipc,pub"], ring=True) as daemon:
        return through_ring(session, daemon, size, *flags, "--spin")


def viewers(session: Session, size: int) -> Figures:
    """Windows with and without viewers take turns, so that a drift bears on both alike."""
    window = ("--seconds", VIEWER_WINDOWS * session.seconds)
    rates: dict[int, list[float]] = {0: [], VIEWERS: []}
    seen = []
    with session.new_daemon("--http", "127.0.0.1:0", outputs=["ipc,pub"], ring=True) as daemon:
        address = daemon.control.request("page")["address"]
        for count in (0, VIEWERS, VIEWERS, 0, 0, VIEWERS):
            with Child([sys.executable, "-m", "bench.viewers", address, count]) as audience:
                audience.await_ready()
                rates[count].append(through_ring(session, daemon, size, *window)["frames_per_s"])
                seen += audience.figures()["previews"]
    if not all(seen):
        raise RuntimeError(f"some viewer saw no picture; they saw {seen}")
    return {
        "frames_per_s": statistics.median(rates[VIEWERS]),
        "unwatched_frames_per_s": statistics.median(rates[0]),
        "rates": rates,
        "previews": seen,
    }


def latency(session: Session, size: int, *, spin: bool) -> Figures:
    paced = ("--rate", PACE_HZ, "--seconds", LATENCY_WINDOWS * session.seconds)
    return (ring_spin if spin else ring)(session, size, paced)


def tcp(session: Session, size: int) -> Figures:
    daemon = session.shared_daemon("tcp", inputs=["tcp"], outputs=["tcp,push"])
    return through_tcp(session, session.calibrate(daemon, size), size)


def tcp_four(session: Session, size: int) -> Figures:
    sockets = {"inputs": ["tcp"] * 4, "outputs": ["tcp,push,group=all"] * 4}
    with session.new_daemon("--reorder", 8, "--reorder-ms", 2000, **sockets) as daemon:
        return through_tcp(session, session.calibrate(daemon, size), size)


def split_cpus() -> tuple[list[int], list[int]]:
    """Two for the server, and the others, if there are any, for the load."""
    cpus = sorted(os.sched_getaffinity(0))
    return cpus[:2], cpus[2:]


def tcp_two_cores(session: Session, size: int) -> Figures:
    two, others = split_cpus()
    with session.new_daemon(
        backend="cpu", inputs=["tcp"], outputs=["tcp,push"], cpus=two
    ) as daemon:
        return through_tcp(session, session.calibrate(daemon, size), size, others)


def opencv_two_cores(session: Session, size: int) -> Figures:
    two, others = split_cpus()
    with Server(peer_command("opencv", "serve"), two) as server:
        server.await_ready()
        return through_tcp(session, server, size, others)


def opencv(session: Session, size: int) -> Figures:
    with Child(peer_command("opencv", "time", size, session.seconds)) as child:
        return with_rates(child.figures(), size)


def relay(session: Session, size: int) -> Figures:
    with Server([find_program("fluorod-bench-relay"), queue_for(size)]) as server:
        server.await_ready()
        load = session.start_load(server.inputs, server.outputs, size, "--weight", 1)
        return session.finish_load(load, size, filtered=False)


def start_compiling(session: Session, names: Collection[str]) -> None:
    if "torch" in names:
        kernels.start_torch(session)
    if "formulas_torch" in names:
        formulas.start_torch(session)
    if "cupy" in names:
        session.peers["cupy"] = Server(peer_command("cupy", "serve"))


def cupy(session: Session, size: int) -> Figures:
    server = session.peers["cupy"]
    assert isinstance(server, Server)
    server.await_ready()
    try:
        return through_tcp(session, server, size)
    except RuntimeError:
        server.await_ready()  # if it has died, its own words say more than the driver's
        raise


def memory(session: Session, size: int) -> Figures:
    with session.new_daemon(outputs=["ipc,pub"], ring=True) as daemon:
        samples = [session.calibrate(daemon, size).control.status()]
        ends = [f"{daemon.ring},queue=32"]  # fewer wake-ups, so that it is over sooner
        with session.start_load(ends, ends, size, "--count", MEMORY_FRAMES) as load:
            while load.process.poll() is None:
                samples.append(daemon.control.status())
                time.sleep(0.1)
            figures = session.finish_load(load, size)

    resident = [(each["frames"]["processed"], each["memory"]["resident_bytes"]) for each in samples]
    idle, peak = resident[0][1], max(used for _, used in resident)
    settled = [used for frames, used in resident if frames >= MEMORY_FRAMES / 10]
    budget = max(each["memory"]["budget_bytes"] for each in samples[1:])
    growth = max(settled) - settled[0]
    return {
        "frames": MEMORY_FRAMES,
        "frames_per_s": figures["frames_per_s"],
        "idle_bytes": idle,
        "peak_bytes": peak,
        "budget_bytes": budget,
        "growth_bytes": growth,
        "met": peak - idle <= budget and growth <= FLAT_BYTES,
        "samples": resident[:: len(resident) // 20 + 1],
    }


def fluoro(session: Session, size: int) -> Figures:
    return {**kernel_time(session, size, chain="fluoro"), "budget_us": 1000}


# In the order in which they run at one size: some need the figures of those before them.
MEASUREMENTS: dict[str, Measure] = {
    "memory": memory,
    "copies": copies,
    "kernels": kernel_time,
    "kernels_regulate": partial(kernel_time, chain=REGULATED_CHAIN),
    "kernels_fluoro": fluoro,
    "worst_map": worst_map,
    "empty_map": empty_map,
    "heavy": kernels.heavy,
    "shift": kernels.shift,
    "chains": kernels.drawn,
    "torch": kernels.torch,
    "formulas": formulas.own,
    "formulas_torch": formulas.torch,
    "jungfrau": jungfrau.conversion,
    "ring": ring,
    "ring_copying": partial(ring, flags=("--send",)),
    "ring_python": ring_python,
    "ring_gpu": ring_gpu,
    "ring_spin": ring_spin,
    "one_mode": partial(modes, count=1),
    "two_modes": partial(modes, count=2),
    "viewers": viewers,
    "relay": relay,
    "tcp": tcp,
    "tcp_four": tcp_four,
    "cupy": cupy,
    "stack_python": stack_python,
    "stack_cupy": stack_cupy,
    "roundtrip": roundtrip,
    "latency": partial(latency, spin=False),
    "latency_spin": partial(latency, spin=True),
    "balance": balance,
    **{
        f"{chain}_{name}": partial(pipeline, balanced=chain == "balanced", flags=flags)
        for chain in ("balanced", "reference")
        for name, flags in ARRANGEMENTS.items()
    },
    "kernels_cpu": partial(kernel_time, backend="cpu"),
    "opencv": opencv,
    "tcp_two_cores": tcp_two_cores,
    "opencv_two_cores": opencv_two_cores,
    "decode": eiger.decode,
    "bitshuffle": eiger.bitshuffle,
    "eiger": eiger.stream,
    "eiger_gpu": partial(eiger.on_the_gpu, chain=eiger.COUNTING_CHAIN),
    "eiger_host": partial(eiger.on_the_host, chain=eiger.COUNTING_CHAIN),
    "eiger_filtered_gpu": partial(eiger.on_the_gpu, chain=REFERENCE_CHAIN),
    "eiger_filtered_host": partial(eiger.on_the_host, chain=REFERENCE_CHAIN),
    "sparse": sparse.stream,
    "modules_ring": modules.ring,
    "modules_tcp": modules.tcp,
    "modules_relays": modules.relays,
    **{name: partial(rival, flags=flags) for name, (_, flags) in RIVALS.items()},
}
EIGER_RIVALS = ("eiger_gpu", "eiger_host", "eiger_filtered_gpu", "eiger_filtered_host")
NEED_RECORDINGS = ("decode", "bitshuffle", "eiger", *EIGER_RIVALS)
ONLY_ON_GPU = (
    *EIGER_RIVALS,
    "sparse",
    "ring_gpu",
    "copies",
    "kernels",
    "kernels_regulate",
    "kernels_fluoro",
    "worst_map",
    "empty_map",
    "heavy",
    "shift",
    "chains",
    "torch",
    "formulas_torch",
    "roundtrip",
    "cupy",
    "stack_cupy",
    "balance",
    *(f"balanced_{n}" for n in ARRANGEMENTS),
    *(name for name, (_, flags) in RIVALS.items() if "cuda" in flags),
)
