"""The `options` table of a `getinge-servo` device."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from adapter.driver import Duration, Section
from device_drivers.getinge_servo.tables import Dialect, Group

_Channels = tuple[Annotated[int, Field(ge=0, le=999)], ...]


class ServoOptions(Section):
    poll_interval: Duration = Field(2000, ge=1000)
    waveforms: tuple[Literal["flow", "paw", "volume"], ...] = ()
    """The curves to ask for. With any, the ventilator streams and is not polled."""

    dialect: Dialect | None = None
    """With `listen_only`: that of the stream. Also what the simulator speaks."""
    setting_channels: _Channels = ()
    breath_channels: _Channels = ()
    alarm_channels: _Channels = ()
    curve_channels: _Channels = ()
    """With `listen_only`: the lists that the other host has defined, in its order."""
    sample_period: Duration = 0
    """With `curve_channels`: the time between two samples of a curve."""

    @property
    def lists(self) -> dict[Group, tuple[int, ...]]:
        return {
            "settings": self.setting_channels,
            "breath": self.breath_channels,
            "alarms": self.alarm_channels,
            "curves": self.curve_channels,
        }

    @model_validator(mode="after")
    def _are_complete(self) -> Self:
        if any(len(set(each)) < len(each) for each in (self.waveforms, *self.lists.values())):
            raise ValueError("name each waveform and channel once")
        if any(self.lists.values()) and not self.dialect:
            raise ValueError('a list of channels needs dialect, "sci" or "cie": their numbers differ')
        if self.curve_channels and not self.sample_period:
            raise ValueError('curve_channels needs sample_period, such as "10ms": the stream does not give it')
        return self
