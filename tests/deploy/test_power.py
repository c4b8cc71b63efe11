import ctypes
import math
import os
import random
import re
import shutil
import sys
import time

import numpy as np
import psutil
import pynvml
import pytest

from jdepth.power import discovery, laps, rails, tegrastats
from jdepth.power.meter import Meter
from jdepth.power.sensor import Sensor, Unreadable
from jdepth.report import costs
from jdepth.stages import metering
from tests.deploy import fake_nvidia
from tests.detection.damage import damaged

# Public captures and jetson_stats' samples, with the board's watts worked out by hand.
TEGRASTATS = {
    "Nano": (
        "RAM 330/3964MB (lfb 758x4MB) SWAP 0/1982MB (cached 0MB) CPU [1%@102,1%@102,1%@102,1%@102] EMC_FREQ"
        " 0% GR3D_FREQ 0% PLL@20.5C CPU@23C PMIC@100C GPU@22.5C AO@27C thermal@22.5C POM_5V_IN 933/933 "
        "POM_5V_GPU 0/0 POM_5V_CPU 84/84",
        0.933,
    ),
    "AGX Xavier": (
        "RAM 407/15823MB (lfb 3702x4MB) SWAP 0/7911MB (cached 0MB) CPU [1%@2265,1%@2265] EMC_FREQ 0% "
        "GR3D_FREQ 0% AO@26.5C GPU@28C iwlwifi@30C Tdiode@31.25C PMIC@100C AUX@26.5C CPU@27.5C "
        "thermal@27.45C Tboard@27C GPU 1155/1155 CPU 385/385 SOC 2504/2503 CV 0/0 VDDRQ 192/192 SYS5V "
        "2692/2692",
        6.928,
    ),
    "Orin Nano": (
        "11-15-2024 08:38:09 RAM 6185/7620MB (lfb 8x2MB) SWAP 851/3810MB (cached 1MB) CPU "
        "[15%@729,11%@729,14%@729,13%@729,11%@729,8%@729] EMC_FREQ 43%@2133 GR3D_FREQ 63%@[621] NVDEC off "
        "NVJPG off NVJPG1 off VIC off OFA off APE 200 cpu@53.968C soc2@52.437C soc0@50.75C gpu@53.343C "
        "tj@53.968C soc1@51.656C VDD_IN 12479mW/12479mW VDD_CPU_GPU_CV 4667mW/4667mW VDD_SOC 2817mW/2817mW",
        12.479,
    ),
    "AGX Orin": (
        "07-25-2026 09:08:28 RAM 20642/62817MB (lfb 1x2MB) CPU [23%@2201,10%@2201] EMC_FREQ 3%@3199 "
        "GR3D_FREQ 12%@[1300,1300] NVENC0 off NVDEC0 off NVJPG0 off NVJPG1 off VIC off OFA off NVDLA0 off "
        "NVDLA1 off PVA0_FREQ off APE 174 cpu@52.968C/52.968C soc2@48.406C/48.406C soc0@49.531C/49.531C "
        "gpu@47.625C/47.625C VDD_GPU_SOC 5139mW/5139mW/5139mW VDD_CPU_CV 3268mW/3268mW/3268mW VIN_SYS_5V0 "
        "5500mW/5500mW/5500mW",
        13.907,
    ),
    "Thor": (
        "03-04-2026 19:08:43 RAM 2888/125772MB (lfb 3x4MB) CPU [0%@972,0%@972] cpu@31.656C tj@31.625C "
        "soc012@31.437C soc345@31.062C VDD_GPU 0mW/0mW VDD_CPU_SOC_MSS 4734mW/4734mW VIN_SYS_5V0 "
        "5241mW/5241mW VIN 16670mW/8335mW",
        16.670,
    ),
    "Thor on 7.2": (
        "07-02-2026 13:45:44 RAM 36529/125749MB (lfb 12x4MB) SWAP 11/4096MB (cached 9MB) CPU "
        "[2%@972,1%@972] cpu@60.406C tj@63.281C soc012@58.468C gpu@62.906C soc345@63.281C VDD_GPU "
        "37528mW/37528mW/37528mW VDD_CPU_SOC_MSS 18961mW/18961mW/18961mW VIN_SYS_5V0 "
        "18331mW/18331mW/18331mW VIN 87426mW/43713mW/87426mW",
        87.426,
    ),
    "one value": ("RAM 1/2MB CPU [off,1%@729] APE 200 cv0@-256C VDD_IN 4100mW VDD_SOC 1400mW", 4.1),
}


def iio(address, **milliwatts):
    files = {"name": "ina3221x"}
    for channel, (name, value) in enumerate(milliwatts.items()):
        files |= {f"iio:device0/rail_name_{channel}": name, f"iio:device0/in_power{channel}_input": value}
        files[f"iio:device0/crit_current_limit_{channel}"] = "32760 ma"
    return {f"sys/bus/i2c/devices/{address}/{name}": value for name, value in files.items()}


def hwmon(address, **millivolts_milliamperes):
    files = {
        "name": "ina3221",
        "hwmon/hwmon3/in7_label": "sum of shunt voltages",
        "hwmon/hwmon3/in7_input": 999,
    }
    for channel, (name, (volts, amperes)) in enumerate(millivolts_milliamperes.items(), 1):
        values = {f"in{channel}_label": name, f"in{channel}_input": volts, f"curr{channel}_input": amperes}
        files |= {f"hwmon/hwmon3/{key}": value for key, value in values.items()}
    return {f"sys/bus/i2c/devices/{address}/{name}": value for name, value in files.items()}


def rapl(zone, name, energy_uj):
    files = {"name": name, "energy_uj": energy_uj, "max_energy_range_uj": 1_000_000_000}
    return {f"sys/class/powercap/{zone}/{key}": value for key, value in files.items()}


INA238 = {
    "sys/bus/i2c/devices/2-0044/name": "ina238",
    "sys/bus/i2c/devices/2-0044/hwmon/hwmon5/power1_input": 31_500_000,
}
THOR_MODULE = hwmon("2-0040", VDD_GPU=(20000, 100), VDD_CPU_SOC_MSS=(20000, 300), VIN_SYS_5V0=(5000, 1000))
ORIN_NANO = hwmon("1-0040", VDD_IN=(5000, 1400), VDD_CPU_GPU_CV=(5000, 400), VDD_SOC=(5000, 300))
SYSFS = {
    "Nano": (iio("6-0040", POM_5V_IN=4200, POM_5V_GPU=1500, POM_5V_CPU=900), 4.2),
    "TX2": (
        iio("0-0040", VDD_SYS_GPU=200, VDD_SYS_SOC=600) | iio("0-0041", VDD_IN=2900, VDD_SYS_CPU=300),
        2.9,
    ),
    "AGX Xavier": (
        iio("1-0040", GPU=1000, CPU=500, SOC=2000) | iio("1-0041", CV=0, VDDRQ=250, SYS5V=2500),
        6.25,
    ),
    "AGX Xavier on JetPack 5": (
        hwmon("1-0040", GPU=(19000, 100), CPU=(19000, 50), SOC=(19000, 100))
        | hwmon("1-0041", CV=(19000, 0), VDDRQ=(19000, 10), SYS5V=(5000, 500)),
        7.44,
    ),
    "Orin Nano": (ORIN_NANO, 7.0),
    "Orin Nano beside a robot's own INA238": (ORIN_NANO | INA238, 7.0),
    "AGX Orin": (
        hwmon("1-0040", VDD_GPU_SOC=(20000, 250), VDD_CPU_CV=(20000, 100), VIN_SYS_5V0=(5000, 900))
        | hwmon("1-0041", NC=("", ""), VDDQ_VDD2_1V8AO=(5000, 200)),
        11.5,
    ),
    "Thor": (THOR_MODULE | INA238, 31.5),
}


def plant(root, files):
    for name, value in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{value}\n")
    return root


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """The only folder on PATH, so that no test meets a real tegrastats."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def install_tegrastats(line, repeats=1000):
        script = f"#!{sys.executable} -Su\nimport time\nprint('Warning: no EMC clock')\n"
        script += f"for _ in range({repeats}):\n    print({line!r})\n    time.sleep(0.02)\n"
        (plant(tmp_path, {"bin/tegrastats": script}) / "bin/tegrastats").chmod(0o755)

    return install_tegrastats


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def measured(readings, counts=False):
    """The summary after (seconds, reading) pairs, where a reading of None is a failure."""
    clock, values = Clock(), dict(readings)

    def read():
        if values[clock.now] is None:
            raise Unreadable("It is gone.")
        return values[clock.now]

    meter = Meter(Sensor("The sensor", "board", read, counts), clock)
    for clock.now in values:
        meter.sample()
    return meter.summary()


@pytest.mark.parametrize("board", TEGRASTATS)
def test_tegrastats_gives_the_boards_total(programs, tmp_path, board):
    line, watts = TEGRASTATS[board]
    programs(line)
    children = psutil.Process().children()
    sensor = discovery.find(True, tmp_path)
    assert (sensor.read(), sensor.covers) == (pytest.approx(watts), "board")
    sensor.close()
    assert psutil.Process().children() == children


def test_only_rails_are_read_from_tegrastats():
    assert tegrastats.parse(TEGRASTATS["Orin Nano"][0]) == {
        "VDD_IN": 12.479,
        "VDD_CPU_GPU_CV": 4.667,
        "VDD_SOC": 2.817,
    }


@pytest.mark.parametrize("board", TEGRASTATS)
def test_a_damaged_or_cut_line_gives_only_watts_that_it_holds(board):
    line, generator = TEGRASTATS[board][0], random.Random(board)
    whole = tegrastats.parse(line)
    assert tegrastats.parse(f"\ufeff {line}\r\n") == whole
    for end in range(len(line)):
        assert tegrastats.parse(line[:end]).items() <= whole.items()
    for _ in range(500):
        text = damaged(line.encode(), generator).decode(errors="replace")
        for name, watts in tegrastats.parse(text).items():
            assert watts < 1000
            assert re.search(rf"{name} 0*{round(1000 * watts)}(mW|/)", text)


@pytest.mark.parametrize("board", SYSFS)
def test_sysfs_gives_the_boards_total(tmp_path, board):
    files, watts = SYSFS[board]
    sensor = discovery.find(True, plant(tmp_path, files | {"sys/bus/i2c/devices/0-0050/name": "24c02"}))
    assert (sensor.read(), sensor.covers) == (pytest.approx(watts), "board")


def test_some_of_a_boards_rails_are_not_passed_off_as_its_total(programs, tmp_path):
    for names in (["VDD_GPU_SOC", "VIN_SYS_5V0"], ["POM_5V_GPU", "POM_5V_CPU"], ["GPU", "CPU", "SOC"], []):
        with pytest.raises(Unreadable):
            rails.of_board(names, "sysfs")
    programs("RAM 330/3964MB (lfb 758x4MB) CPU [1%@102]")
    with pytest.raises(Unreadable, match=r"give no known total\. tegrastats shows no rails"):
        discovery.find(False, plant(tmp_path, THOR_MODULE))


def test_tegrastats_stands_in_for_files_that_cannot_be_read(programs, tmp_path):
    programs(TEGRASTATS["Orin Nano"][0], repeats=10)
    (plant(tmp_path, ORIN_NANO) / "sys/bus/i2c/devices/1-0040/hwmon/hwmon3/curr1_input").write_text("")
    sensor = discovery.find(False, tmp_path)
    assert sensor.name == "tegrastats, VDD_IN"
    with pytest.raises(Unreadable, match="silent"):  # Once it has ended, its last line no longer counts.
        any(sensor.read() < 0 or time.sleep(0.01) for _ in range(2000))
    sensor.close()


def test_rapl_sums_packages_only_and_survives_wrapping(tmp_path):
    others = (
        rapl("intel-rapl:0:0", "core", 0)
        | rapl("intel-rapl:2", "psys", 0)
        | rapl("intel-rapl-mmio:0", "package-0", 0)
    )

    def set_counters(first, second):
        plant(tmp_path, rapl("intel-rapl:0", "package-0", first) | rapl("intel-rapl:1", "package-1", second))
        plant(tmp_path, {name: first for name in others if name.endswith("/energy_uj")})

    plant(tmp_path, others)
    set_counters(990_000_000, 0)
    clock = Clock()
    meter = Meter(discovery.find(False, tmp_path), clock)
    for clock.now, counters in [(1, (20_000_000, 10_000_000)), (2, (30_000_000, 20_000_000))]:
        set_counters(*counters)
        meter.sample()
    assert meter.summary() == {
        "energy_j": 60,
        "mean_power_w": 30,
        "peak_power_w": 40,
        "power_covers": "CPU package",
        "power_source": "RAPL, package-0 + package-1",
    }


@pytest.mark.parametrize("has_counter", [True, False])
def test_nvml_meters_the_gpu_that_cuda_shows(monkeypatch, tmp_path, has_counter):
    clock = Clock()

    def millijoules(gpu):
        if not has_counter:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return 7_000_000 + 150_000 * clock.now

    monkeypatch.setattr(ctypes, "CDLL", lambda name: fake_nvidia.Cuda())
    for name, function in {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetHandleByPciBusId": {"0000:65:00.0": "gpu"}.__getitem__,
        "nvmlDeviceGetName": {"gpu": "NVIDIA T4"}.__getitem__,
        "nvmlDeviceGetTotalEnergyConsumption": millijoules,
        "nvmlDeviceGetPowerUsage": lambda gpu: 150_000,
    }.items():
        monkeypatch.setattr(pynvml, name, function)
    meter = Meter(discovery.find(True, plant(tmp_path, rapl("intel-rapl:0", "package-0", 0))), clock)
    clock.now = 2
    assert list(meter.summary().values()) == [300, 150, 150, "GPU", "NVML, NVIDIA T4"]


def test_energy_is_the_integral_of_power():
    rng = np.random.default_rng(0)
    for _ in range(20):
        seconds, watts = np.append(0, rng.uniform(0.05, 0.3, 30).cumsum()), rng.uniform(1, 20, 31)
        summary = measured(zip(seconds, watts, strict=True))
        assert summary["energy_j"] == pytest.approx(np.trapezoid(watts, seconds))
        assert summary["peak_power_w"] == watts.max()


def test_a_counters_steps_are_not_peaks():
    steps = [(tick / 100, 10.0 * (tick // 10)) for tick in range(201)]  # 100 W, updated ten times a second.
    assert measured(steps, counts=True)["peak_power_w"] == pytest.approx(100, rel=0.2)


def test_a_failed_reading_is_bridged():
    assert measured([(0, 4.0), (0.5, None), (1, 0.0), (1.5, 4.0)])["energy_j"] == 6


@pytest.mark.parametrize(
    ("readings", "counts", "reason"),
    [
        (
            [(0, 4.0), (1, 4.0), (2, None), (4, None), (5, 4.0)],
            False,
            "stopped answering after 1 s. It is gone.",
        ),
        ([(0, 0.0), (1, 0.0)], False, "It reads no power at all."),
        ([(0, 5.0), (9, 5.0)], True, "counted nothing"),
        ([(0, 5.0), (1, 9.0), (4, 1.0)], True, "Its counter was reset."),
    ],
)
def test_what_was_not_measured_is_unavailable_never_zero(readings, counts, reason):
    summary = measured(readings, counts)
    assert reason in summary.pop("power_source")
    assert set(summary.values()) == {None}


def test_a_chip_that_vanishes_mid_run_does_not_stop_the_stage(tmp_path, monkeypatch):
    clock, sensor = Clock(), discovery.find(False, plant(tmp_path, ORIN_NANO))
    monkeypatch.setattr(discovery, "find", lambda on_gpu: sensor)
    monkeypatch.setattr(metering, "Meter", lambda sensor: Meter(sensor, clock))
    with metering.metered() as cost:
        clock.now = 1
        assert laps.RUNNING.get().sample() == 7
        shutil.rmtree(tmp_path / "sys")
        clock.now = 9
    assert laps.RUNNING.get() is None
    assert costs.cell(cost, "energy_j") == costs.cell(cost, "peak_power_w") == "unavailable"
    assert "VDD_IN stopped answering after 1 s. Cannot read" in costs.power_note(cost)


def test_an_epochs_cost_leaves_out_compilation_in_each_process(monkeypatch):
    clock, history = Clock(), {"loss": []}
    monkeypatch.setattr(time, "monotonic", clock)
    token = laps.RUNNING.set(Meter(Sensor("", "board", lambda: 5.0), clock))
    for _ in range(2):  # The second resumes the first.
        timer = laps.Laps()
        for seconds in (30, 4, 4):
            clock.now += seconds
            for name, values in timer.lap(8).items():
                history.setdefault(name, []).extend(values)
    laps.RUNNING.reset(token)
    assert list(laps.pop_summary(history, epochs=2).values()) == [76, 2, 12, 60, False]
    assert history == {"loss": []}


def test_one_burst_without_a_sensor_has_a_time_and_no_energy():
    history = laps.Laps().lap(3)
    assert math.isnan(history["joules"][0])
    summary = laps.pop_summary(history, epochs=0.5)
    assert summary["epoch_s"] == pytest.approx(2 * summary["training_s"])
    assert (summary["energy_per_epoch_j"], summary["epoch_includes_compilation"]) == (None, True)


def test_each_stage_has_its_own_peak_memory():
    with metering.metered() as large:
        block = np.ones(300_000_000, np.uint8)
    del block
    with metering.metered() as small:
        os.getpid()
    assert large["peak_memory_mb"] - small["peak_memory_mb"] > 250
