"""The temporal convolutional networks."""

from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.factories import make_poisson_sales

import shelfcast
from shelfcast.models.networks import tcn, tcn_channels


@given(st.integers(1, 40), st.integers(2, 4), st.lists(st.integers(3, 4), min_size=1, max_size=4))
def test_encoder_equals_dilated_causal_convolutions(length, kernel_size, layer_widths):
    config = SimpleNamespace(
        kernel_size=kernel_size,
        layer_widths=layer_widths,
        input_size=2,
        dropout=0,
        look_back=SimpleNamespace(length=length),
    )
    torch.manual_seed(0)
    encoder, sequences = tcn.Encoder(config), torch.randn(3, length, 2)

    hidden = sequences.transpose(1, 2)
    for depth, layer in enumerate(encoder.layers):
        weight = layer.weight.reshape(layer.out_features, kernel_size, -1).transpose(1, 2)
        padded = torch.nn.functional.pad(hidden, ((kernel_size - 1) * 2**depth, 0))
        output = torch.conv1d(padded, weight, layer.bias, dilation=2**depth).relu()
        hidden = output + hidden if depth and output.shape == hidden.shape else output
    output_periods = list(range(length - 1, -1, -(2 ** len(layer_widths))))[::-1]
    expected = hidden[..., output_periods].transpose(1, 2).flatten(1)

    assert expected.shape[1] == encoder.output_size
    torch.testing.assert_close(encoder(sequences), expected)


def test_tcn_channels_rejects_too_many_series(rng, monkeypatch):
    monkeypatch.setattr(tcn_channels, "MAX_CHANNEL_COUNT", 2)
    with pytest.raises(shelfcast.InputError, match="3 series exceed its limit") as raised:
        shelfcast.forecast(make_poisson_sales(rng, [5, 5, 5]), model="tcn-channels", quiet=True)
    assert (raised.value.code, raised.value.option) == ("limit_exceeded", "model")
    assert "`model='tcn'`" in raised.value.hint
