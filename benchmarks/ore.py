"""A netting set's CVA by ORE's American Monte Carlo. It needs `pip install open-source-risk-engine`.

It reads what `netting.book` writes: swaps and Bermudans in EUR and USD, on flat inputs, at whole days of ACT/365F.
"""

import csv
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import ORE

TODAY, CURRENCIES = date(2027, 1, 4), ["EUR", "USD"]
COUNT, CALENDAR, SOBOL = "A365F", "NullCalendar", "SobolBrownianBridge"


def xml(tree):
    """A key is a tag, with any attributes. A list repeats its tag."""
    if not isinstance(tree, dict):
        return str(tree)
    return "".join(
        f"<{tag}>{xml(each)}</{tag.split()[0]}>"
        for tag, value in tree.items()
        for each in (value if isinstance(value, list) else [value])
    )


def named(values):
    return {f'Parameter name="{name}"': value for name, value in values.items()}


def days(times):
    return [TODAY + timedelta(round(365 * each)) for each in times]


def index(currency):
    return f"{currency}-FLAT-1Y"


def trade(given):
    terms, currency = given["contract"], given["currency"]
    schedule = {"Calendar": CALENDAR, "Convention": "U", "Tenor": "365D", "Dates": {"Date": days(terms["schedule"])}}

    def leg(kind, side, details):
        head = {"LegType": kind, "Payer": str(terms["side"] == side).lower(), "Currency": currency}
        head |= {"Notionals": {"Notional": terms["notional"]}, "DayCounter": COUNT, "PaymentConvention": "U"}
        return head | {"ScheduleData": {"Dates": schedule}, f"{kind}LegData": details}

    fixed = leg("Fixed", "payer", {"Rates": {"Rate": terms["fixed_rate"]}})
    data = {"LegData": [fixed, leg("Floating", "receiver", {"Index": index(currency), "FixingDays": 0})]}
    if "exercise" in terms:
        right = {"LongShort": "Long", "OptionType": "Call", "Style": "Bermudan", "Settlement": "Physical"}
        data["OptionData"] = right | {"ExerciseDates": {"ExerciseDate": days(terms["exercise"]["dates"])}}
    kind = terms["type"].title()
    return {"TradeType": kind, "Envelope": {"CounterParty": "CLIENT", "NettingSetId": "SET"}, f"{kind}Data": data}


def conventions():
    rolled = {"TenorCalendar": CALENDAR, "SpotLag": 0, "SpotCalendar": CALENDAR, "RollConvention": "U", "EOM": "false"}
    fixing = {"FixingCalendar": CALENDAR, "SettlementDays": 0, "BusinessDayConvention": "U", "EndOfMonth": "false"}
    fixed = {"FixedCalendar": CALENDAR, "FixedFrequency": "Annual", "FixedConvention": "U", "FixedDayCounter": COUNT}
    premium = {"Calendar": CALENDAR, "Frequency": "Annual", "PaymentConvention": "U", "Rule": "Forward"}
    premium |= {"SettlementDays": 0, "SettlesAccrual": "true", "PaysAtDefaultTime": "true"}
    return {
        "Zero": {"Id": "ZERO", "TenorBased": "true", "DayCounter": COUNT, "Compounding": "Continuous"} | rolled,
        "IborIndex": [{"Id": index(each), "DayCounter": COUNT} | fixing for each in CURRENCIES],
        "Swap": [{"Id": f"{each}-SWAP", "Index": index(each)} | fixed for each in CURRENCIES],
        "SwapIndex": [{"Id": f"{each}-CMS-1Y", "Conventions": f"{each}-SWAP"} for each in CURRENCIES],
        "FX": {"Id": "USDEUR", "SpotDays": 0, "SourceCurrency": "USD", "TargetCurrency": "EUR", "PointsFactor": 1},
        "CDS": {"Id": "CDS", "DayCounter": COUNT} | premium,
    }


def market(request):
    """Its files. ORE wants a swaption volatility for each currency, though it calibrates to none here."""
    currencies, (credit,) = request["market"]["currencies"], request["netting_sets"].values()
    hazard, recovery = "HAZARD_RATE/RATE/CLIENT/SR/EUR/50Y", "RECOVERY_RATE/RATE/CLIENT/SR/EUR"
    quotes = {hazard: credit["hazard_rate"], recovery: 0.4, "FX/RATE/USD/EUR": currencies["USD"]["fx"]["spot"]}
    default = {
        "CurveId": "CLIENT",
        "CurveDescription": "",
        "Currency": "EUR",
        "Type": "HazardRate",
        "DiscountCurve": "",
    }
    default |= {"DayCounter": COUNT, "RecoveryRate": recovery, "Quotes": {"Quote": hazard}, "Conventions": "CDS"}
    surface = {"Dimension": "ATM", "VolatilityType": "Normal", "Extrapolation": "Flat", "DayCounter": COUNT}
    surface |= {"Calendar": CALENDAR, "BusinessDayConvention": "U", "OptionTenors": "1Y", "SwapTenors": "1Y"}
    curves, surfaces = [], []
    for each in CURRENCIES:
        zero, head = f"ZERO/RATE/{each}/{each}/{COUNT}/50Y", {"CurveId": each, "CurveDescription": ""}
        quotes |= {zero: currencies[each]["rate"], f"SWAPTION/RATE_NVOL/{each}/1Y/1Y/ATM": 0.01}
        segment = {"Type": "Zero", "Quotes": {"Quote": zero}, "Conventions": "ZERO"}
        curves.append(head | {"Currency": each, "DiscountCurve": each, "Segments": {"Direct": segment}})
        surfaces.append(head | surface | dict.fromkeys(["ShortSwapIndexBase", "SwapIndexBase"], f"{each}-CMS-1Y"))
    today = {
        "DiscountingCurves": {f'DiscountingCurve currency="{x}"': f"Yield/{x}/{x}" for x in CURRENCIES},
        "IndexForwardingCurves": {f'Index name="{index(x)}"': f"Yield/{x}/{x}" for x in CURRENCIES},
        "SwapIndexCurves": {f'SwapIndex name="{x}-CMS-1Y"': {"Discounting": index(x)} for x in CURRENCIES},
        "SwaptionVolatilities": {
            f'SwaptionVolatility currency="{x}"': f"SwaptionVolatility/{x}/{x}" for x in CURRENCIES
        },
        "FxSpots": {'FxSpot pair="USDEUR"': "FX/USD/EUR"},
        "DefaultCurves": {'DefaultCurve name="CLIENT"': "Default/EUR/CLIENT"},
    }
    configured = {"YieldCurves": {"YieldCurve": curves}, "DefaultCurves": {"DefaultCurve": default}}
    return {
        "marketDataFile": "".join(f"{TODAY} {name} {value}\n" for name, value in quotes.items()),
        "fixingDataFile": "",
        "conventionsFile": {"Conventions": conventions()},
        "curveConfigFile": {
            "CurveConfiguration": configured | {"SwaptionVolatilities": {"SwaptionVolatility": surfaces}}
        },
        "marketConfigFile": {"TodaysMarket": {f'{name} id="default"': each for name, each in today.items()}},
    }


def simulation(request, paths):
    def constant(value, **more):
        return {"Calibrate": "N", "ParamType": "Constant", "TimeGrid": "", "InitialValue": value} | more

    currencies, listed = request["market"]["currencies"], {"Currency": CURRENCIES}
    rates = {
        f'LGM ccy="{name}"': {
            "CalibrationType": "None",
            "Volatility": constant(each["volatility"], VolatilityType="HullWhite"),
            "Reversion": constant(each["mean_reversion"], ReversionType="HullWhite"),
            "ParameterTransformation": {"ShiftHorizon": 0, "Scaling": 1},
        }
        for name, each in currencies.items()
    }
    fx = {"DomesticCcy": "EUR", "CalibrationType": "None", "Sigma": constant(currencies["USD"]["fx"]["volatility"])}
    factors = {"EUR": "IR:EUR", "USD": "IR:USD", "USDEUR": "FX:USDEUR"}
    correlations = {
        f'Correlation factor1="{factors[each["between"][0]]}" factor2="{factors[each["between"][1]]}"': each["value"]
        for each in request["market"]["correlations"]
    }
    grid = ",".join(f"{(each - TODAY).days}D" for each in days(request["exposure"]["dates"]))
    run = {"Discretization": "Exact", "Grid": grid, "Calendar": CALENDAR, "DayCounter": COUNT, "Scenario": "Simple"}
    model = {"DomesticCcy": "EUR", "Currencies": listed, "BootstrapTolerance": 1e-4, "InterestRateModels": rates}
    model |= {"ForeignExchangeModels": {'CrossCcyLGM foreignCcy="USD"': fx}, "InstantaneousCorrelations": correlations}
    tenors = {"Tenors": "1Y,2Y,5Y,10Y,20Y", "Interpolation": "LogLinear", "Extrapolation": "Y"}
    kept = {"BaseCurrency": "EUR", "Currencies": listed, "YieldCurves": {"Configuration": tenors}}
    kept |= {"Indices": {"Index": [*map(index, CURRENCIES)]}, "AggregationScenarioDataCurrencies": listed}
    run |= {"Sequence": SOBOL, "Seed": 1, "Samples": paths}
    return {"Simulation": {"Parameters": run, "CrossAssetModel": model, "Market": kept}}


def engines(**products):
    """Each is its model, its engine, and the parameters of each."""
    parts = "Model", "Engine", "ModelParameters", "EngineParameters"
    return {
        "PricingEngines": {
            f'Product type="{name}"': dict(zip(parts, [*each[:2], *map(named, each[2:])], strict=True))
            for name, each in products.items()
        }
    }


def cva(request, paths):
    """With so many paths to fit on and to value; and the seconds of CPU time that ORE took."""
    lgm = dict.fromkeys(["Calibration", "CalibrationStrategy"], "None") | {"Reversion": 0.03, "Volatility": 0.01}
    lgm |= dict.fromkeys(["ReversionType", "VolatilityType"], "HullWhite") | {"Tolerance": 1e-4}
    today = engines(
        Swap=("DiscountedCashflows", "DiscountingSwapEngine", {}, {}),
        BermudanSwaption=("LGM", "Grid", lgm, {"sy": 3, "ny": 10, "sx": 3, "nx": 10}),
    )
    training = {"Sequence": SOBOL, "Seed": 2, "Samples": paths, "BasisFunction": "Monomial", "BasisFunctionOrder": 4}
    fit = {f"Training.{name}": value for name, value in training.items()}
    fit |= {"Pricing.Sequence": SOBOL, "Pricing.Seed": 3, "Pricing.Samples": 0, "BrownianBridgeOrdering": "Steps"}
    fit |= {"SobolDirectionIntegers": "JoeKuoD7", "MinObsDate": "true", "RegressorModel": "Lagged"}
    later = engines(Swap=("CrossAssetModel", "AMC", {}, fit), BermudanSwaption=("LGM", "AMC", {}, fit))
    portfolio = {"Portfolio": {f'Trade id="{each["id"]}"': trade(each) for each in request["trades"]}}
    netted = {"NettingSetDefinitions": {"NettingSet": {"NettingSetId": "SET", "ActiveCSAFlag": "false"}}}
    with tempfile.TemporaryDirectory() as folder:

        def written(files):
            for name, tree in files.items():
                Path(folder, name).write_text(xml(tree))
            return {name: name for name in files}

        setup = written(market(request) | {"portfolioFile": portfolio, "pricingEnginesFile": today})
        setup |= {"asofDate": TODAY, "inputPath": folder, "outputPath": folder, "logFile": "log", "logMask": 3}
        setup |= {"implyTodaysFixings": "Y", "observationModel": "Disable", "nThreads": 1}
        on = {"active": "Y", "baseCurrency": "EUR"}
        cube = written({"simulationConfigFile": simulation(request, paths), "amcPricingEnginesFile": later})
        cube |= {"pricingEnginesFile": "pricingEnginesFile", "amc": "Y", "amcTradeTypes": "Swap,Swaption"}
        xva = written({"csaFile": netted}) | {"cva": "Y", "exposureProfilesByTrade": "N"}
        analytics = {'Analytic type="simulation"': named(on | cube), 'Analytic type="xva"': named(on | xva)}
        written({"ore.xml": {"ORE": {"Setup": named(setup), "Analytics": analytics}}})
        parameters, started = ORE.Parameters(), time.process_time()
        parameters.fromFile(str(Path(folder, "ore.xml")))
        ORE.OREApp(parameters, False).run()
        seconds = time.process_time() - started
        return float(next(csv.DictReader(Path(folder, "xva.csv").read_text().splitlines()))["CVA"]), seconds
