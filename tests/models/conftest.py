"""Fixtures for the tests of the models."""

import pytest
from support.model_inputs import make_chronos_config_options


@pytest.fixture(scope="session")
def tiny_chronos_checkpoint(tmp_path_factory):
    """The directory of an untrained Chronos-2, which runs the real library without a download."""
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    config = Chronos2CoreConfig(**make_chronos_config_options(2, use_reg_token=True))
    directory = tmp_path_factory.mktemp("chronos")
    Chronos2Model(config).save_pretrained(directory)
    return str(directory)
