import copy
import tomllib

import numpy as np
import pytest

from lablag import InputError
from lablag.flowsheet.accounts import Accounts, DutyRates, mass_balances
from lablag.flowsheet.description import Flowsheet
from lablag.plants import simulate_dryer, simulate_vcm

VCM = tomllib.loads(simulate_vcm(days=1).flowsheet)


def changed(path, value):
    table = entry = copy.deepcopy(VCM)
    *parents, last = [int(part) if part.isdigit() else part for part in path.split("/")]
    for key in parents:
        entry = entry[key]
    entry[last] = value
    return table


def test_a_gigajoule_of_natural_gas_is_50_3_kg_of_co2e():
    rates = DutyRates.of(Flowsheet.of(changed("utilities/gas/efficiency", 1)))
    assert rates.co2e[0] == pytest.approx(50.34, abs=0.01)
    assert [mass[0] for mass in rates.gases.values()] == pytest.approx([50.29, 0.948e-3, 0.0948e-3], rel=1e-3)


def test_units_prices_and_efficiencies_are_converted():
    table = changed("blocks/furnace/duties/0/unit", "kW")
    table["utilities"]["gas"] |= {"price": "3 USD/MMBtu", "efficiency": 0.8}
    table["fuels"]["natural gas"] = {"co2": "0.2 kg/kWh"}
    rates = DutyRates.of(Flowsheet.of(table))
    assert rates.energy[0] == pytest.approx(0.0036 / 0.8)
    assert rates.cost[0] == pytest.approx(0.0036 / 0.8 * 3 / 1.055056)
    assert rates.co2e[0] == pytest.approx(0.2 / 0.8)


@pytest.mark.parametrize(
    ("stream", "unit", "price", "hourly"),
    [
        ("L-401", "t/h", "300 USD/t", 300),
        ("L-401", "kg/min", "0.5 USD/lb", 0.5 * 60 / 0.45359237),
        ("L-401", "L/s", "2 USD/m3", 7.2),
        ("L-505", "t/h", "60 USD/t", -60),  # a product earns
        ("L-505", "t/h", "-20 USD/t", 20),  # and a waste is paid for
    ],
)
def test_a_feed_costs_and_a_product_earns(stream, unit, price, hourly):
    table = changed(f"streams/{stream}/price", price)
    flow = table["streams"][stream]["flow"]
    flow["unit"] = unit
    accounts = Accounts.of(Flowsheet.of(table))
    assert accounts.streams[stream] == {"cost": {flow["tag"]: pytest.approx(hourly)}}
    assert accounts.total["cost"][flow["tag"]] == pytest.approx(hourly) and flow["tag"] not in accounts.total["energy"]


def test_a_price_for_a_normal_volume_needs_a_flow_of_normal_volumes():
    table = changed("streams/L-401/price", "0.3 USD/Nm3")
    table["streams"]["L-401"]["flow"]["unit"] = "m3/h"
    with pytest.raises(InputError, match="different conditions"):
        Flowsheet.of(table)


def test_a_saved_flowsheet_opens_with_a_unit_that_a_new_one_may_not_have():
    saved = Flowsheet.of(changed("blocks/quench/duties/0/unit", "kBtu/h")).model_dump()
    saved["blocks"]["quench"]["duties"][0]["unit"] = "MBtu/h"
    assert DutyRates.of(Flowsheet.model_validate(saved)).energy.any()
    with pytest.raises(InputError, match="MBtu/h"):  # a user's is checked, even if it spells out every entry
        Flowsheet.of(saved)


@pytest.mark.parametrize("simulate", [simulate_vcm, simulate_dryer])
def test_measured_blocks_balance_at_the_steady_state(simulate):
    run = simulate(days=2)
    balances, state = mass_balances(Flowsheet.of(tomllib.loads(run.flowsheet))), run.steady_state(20)
    assert balances
    for terms in balances.values():
        flows = np.array([size * state[tag] for tag, size in terms.items()])
        assert abs(flows.sum()) < 1e-3 * np.abs(flows).sum()


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("blocks/chiller/duties", [], "block 'chiller': it has no duty"),
        ("streams/L-413/recycle", False, "stream 'L-413'.* is not marked as a recycle"),
        ("streams/L-401/flow/unit", "degC", "stream 'L-401': 'degC' is not a unit of flow"),
        ("streams/L-401/flow/unit", "9**9**9 t/h", "stream 'L-401'.* not a unit of flow"),
        ("streams/L-401/temperature/unit", "C", "stream 'L-401': 'C' is not a unit of temperature"),
        ("streams/L-512/flow/unit", "m3/h", "stream 'L-512'.* by mass"),
        ("blocks/quench/duties/0/unit", "GJ", "block 'quench': 'GJ' is not a unit of duty"),
        ("blocks/quench/duties/0/utility", "stem", "block 'quench'.* Did you mean 'steam'"),
        ("blocks/quench/tags", ["furnace_duty"], "'furnace_duty' is a duty, so it cannot also be an input"),
        ("streams/L-405/to", "condensor1", "stream 'L-405'.* Did you mean 'condenser1'"),
        ("streams/L-405/form", "quench", "stream 'L-405', form: there is no such entry"),
        ("links/0", {"from": "quench_duty", "to": "furnace_duty"}, "must run downstream"),
        ("handles/chiller_temp/limits", [15, -5], "manipulated variable 'chiller_temp', limits: the lower"),
        ("utilities/steam/price", "8 EUR/GJ", "utility 'steam'.* one currency"),
        ("utilities/steam/price", "8,5 USD/GJ", "utility 'steam'"),
        ("utilities/steam/price", "1 200 USD/GJ", "utility 'steam'.* thousands"),
        ("utilities/steam/price", "1'200 USD/GJ", "utility 'steam'.* thousands"),
        ("utilities/steam/price", "8 USD/MBtu", "utility 'steam'.* kBtu or MMBtu"),
        ("fuels/natural gas", {"co2": "0.05 mt/GJ"}, "fuel 'natural gas'.* t for tonnes"),
        ("blocks/quench/duties/0/unit", "MBtu/h", "block 'quench'.* kBtu or MMBtu"),
        ("streams/L-401/flow/unit", "mt/h", "stream 'L-401'.* t for tonnes"),
        ("streams/L-401/flow/unit", "Mlb/h", "stream 'L-401'.* klb"),
        ("utilities/steam/fuel", "peat", "'peat' has no emission factors"),
        ("streams/L-401/price", "300 USD/m3", "stream 'L-401'.* not a price for each unit of mass"),
        ("streams/L-401/price", "300 USD", "stream 'L-401'.* not a price for each unit of mass"),
        ("streams/L-401/price", "cheap", "stream 'L-401': 'cheap' must be a number and then its unit"),
        ("streams/L-401/price", "300 USD/mt", "stream 'L-401'.* t for tonnes"),
        ("streams/L-401/price", "300 EUR/t", "stream 'L-401'.* one currency"),
        ("streams/L-404/price", "5 USD/t", "stream 'L-404': it has a price but no flow meter"),
        ("streams/L-405/price", "5 USD/t", "stream 'L-405'.* only a feed or a product"),
        ("production", "L-999", "production: there is no stream"),
    ],
)
def test_a_fault_names_its_entry(path, value, words):
    with pytest.raises(InputError, match=words):
        Flowsheet.of(changed(path, value))
