import numpy as np

import labfit


def test_forecast_row_is_for_the_next_row_in_the_datas_units(tmp_path):
    wave = 500 + 20 * np.sin(np.arange(700) * 0.7)
    np.savetxt(tmp_path / "old.csv", wave[:600], header="power", comments="")
    np.savetxt(tmp_path / "new.csv", wave[600:677], header="power", comments="")
    options = {"data": tmp_path / "old.csv", "changes": {"training.steps": 300}}
    run = labfit.train("series", "model", out=tmp_path / "run.h5", **options).run
    forecast = labfit.predict(run, tmp_path / "new.csv")["power"]
    assert len(forecast) == 77
    np.testing.assert_allclose(forecast[20:], wave[621:678], atol=2)


def test_predictions_for_a_folder_name_their_files(tmp_path):
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 50)
    for label, slope in ("falling", -1), ("rising", 1):
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(20):
            np.savetxt(
                tmp_path / "data" / label / f"{number}.csv", slope * t + rng.normal(0, 0.1, 50)
            )
    options = {"data": tmp_path / "data", "changes": {"training.steps": 200}}
    run = labfit.train("signals", "model", out=tmp_path / "run.h5", **options).run
    columns = labfit.predict(run, tmp_path / "data")
    assert [name.split("/")[0] for name in columns["file"]] == list(columns["prediction"])
