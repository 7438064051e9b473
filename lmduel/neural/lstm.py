"""An LSTM, whose hidden state passes across sentences to the end of the text:

    x_t = C(w_t-1)
    h_t, c_t = LSTM(x_t, h_t-1, c_t-1)    in each layer, whose h_t is the next one's x_t
    p(w_t | history) = softmax(b + U h_t)

C is the embedding, and the output layer holds b and U. Tied, U is C times a projection.
"""

from pydantic import Field
from torch import Tensor, nn

from lmduel.corpora.vocabulary import Vocabulary
from lmduel.neural.dropout import Dropout
from lmduel.neural.embedding import input_embedding
from lmduel.neural.network import Network
from lmduel.neural.output.choice import output_layer
from lmduel.neural.recurrent import RecurrentModel
from lmduel.neural.settings import WIDEST, NeuralSettings, Recipe


class LstmSettings(NeuralSettings):
    m: int = Field(default=200, ge=1, le=WIDEST)
    h: int = Field(default=200, ge=1, le=WIDEST)
    layers: int = Field(default=1, ge=1, le=16)
    tied: bool = True
    dropout: float = Field(default=0.2, ge=0, lt=1)
    recipe: Recipe = "adam"  # Muon costs more here, and overfits sooner
    autocast: bool = False  # it would round the cell state at every step

    def widths(self) -> tuple[int, int, int]:
        weights = 4 * self.h * (self.m + (2 * self.layers - 1) * self.h) + self.h * self.m
        return weights, self.m + 8 * self.layers * self.h, self.m if self.tied else self.h


class LstmNetwork(Network):
    sequence_length, recurrent = 32, True

    def __init__(self, vocabulary: Vocabulary, settings: LstmSettings) -> None:
        super().__init__(vocabulary)
        m, h = settings.m, settings.h
        self.embedding = input_embedding(len(vocabulary), m)
        self.layers = nn.ModuleList(
            nn.LSTM(h if depth else m, h, batch_first=True) for depth in range(settings.layers)
        )
        self.drop = Dropout(settings.dropout)
        self.projection = nn.Linear(h, m) if settings.tied else nn.Identity()
        self.output = output_layer(self.embedding, h, settings)

    def forward(self, ids: Tensor) -> Tensor:
        x, new_state = self.embedding(ids), []  # (sequences, length, m)
        for depth, layer in enumerate(self.layers):
            h_and_c = self.hidden_state[2 * depth : 2 * depth + 2]
            x, h_and_c = layer(self.drop(x), tuple(h_and_c) or None)
            new_state += h_and_c
        self.hidden_state = [state.detach().float() for state in new_state]
        return self.projection(self.drop(x)).flatten(0, 1)


class Lstm(RecurrentModel):
    settings: LstmSettings

    def new_network(self) -> Network:
        return LstmNetwork(self.vocabulary, self.settings)
