"""The adaptation loop of Hornauer et al. 2021 in plain PyTorch: the speed baseline and numerical oracle.

It shares no code with jdepth. It has the paper's structure without the faults that docs/method.md lists.
Images are [B, 3, H, W] in [0, 1]; depth is [B, 1, H, W] as a fraction of the depth range.
"""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

ENCODER_WIDTHS = (32, 64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024)
DECODER_WIDTHS = (512, 256, 128, 64, 32)
ADAPTED_BLOCKS = (10, 11, 12, 13)


def conv_bn(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    ]


class FastDepth(nn.Module):
    """Attribute names follow the authors' released state dictionaries."""

    def __init__(self, width: float = 1.0) -> None:
        super().__init__()
        channels = round(ENCODER_WIDTHS[0] * width)
        self.conv0 = nn.Sequential(*conv_bn(3, channels, 3, 2), nn.ReLU6(inplace=True))
        for block in range(1, 14):
            outputs = round(ENCODER_WIDTHS[block] * width)
            depthwise = conv_bn(channels, channels, 3, 2 if block in (2, 4, 6, 12) else 1, channels)
            layers = [
                *depthwise,
                nn.ReLU6(inplace=True),
                *conv_bn(channels, outputs, 1),
                nn.ReLU6(inplace=True),
            ]
            self.add_module(f"conv{block}", nn.Sequential(*layers))
            channels = outputs
        for stage in range(1, 6):
            outputs = round(DECODER_WIDTHS[stage - 1] * width)
            depthwise = nn.Sequential(*conv_bn(channels, channels, 5, 1, channels), nn.ReLU(inplace=True))
            pointwise = nn.Sequential(*conv_bn(channels, outputs, 1), nn.ReLU(inplace=True))
            self.add_module(f"decode_conv{stage}", nn.Sequential(depthwise, pointwise))
            channels = outputs
        self.decode_conv6 = nn.Sequential(*conv_bn(channels, 1, 1), nn.ReLU(inplace=True))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        return self.from_pixels(image * 2 - 1)

    def from_pixels(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Depth and the latent, from an image in the range that the weights expect."""
        outputs = []
        for block in range(14):
            x = self.get_submodule(f"conv{block}")(x)
            outputs.append(x if block in (1, 3, 5) else None)
        latent = x
        for stage, skip in zip(range(1, 6), (None, outputs[5], outputs[3], outputs[1], None), strict=True):
            x = functional.interpolate(self.get_submodule(f"decode_conv{stage}")(x), scale_factor=2)
            if skip is not None:
                x = x + skip
        return self.decode_conv6(x), latent


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, middle: int, stride: int, first: bool) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_bn(inputs, middle, 1)
        self.conv2, self.bn2 = conv_bn(middle, middle, 3, stride)
        self.conv3, self.bn3 = conv_bn(middle, 4 * middle, 1)
        self.downsample = nn.Sequential(*conv_bn(inputs, 4 * middle, 1, stride) if first else ())

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()
        return (self.bn3(self.conv3(y)) + self.downsample(x)).relu()


class UpProjection(nn.Module):
    """In the plain form, which inserts the zeros and multiplies by them."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branch1 = nn.Sequential(*conv_bn(inputs, outputs, 5), nn.ReLU(), *conv_bn(outputs, outputs, 3))
        self.branch2 = nn.Sequential(*conv_bn(inputs, outputs, 5))

    def forward(self, x: Tensor) -> Tensor:
        spread = x.new_zeros(*x.shape[:2], 2 * x.shape[2], 2 * x.shape[3])
        spread[..., ::2, ::2] = x
        return (self.branch1(spread) + self.branch2(spread)).relu()


class ResNetUpProj(nn.Module):
    """Attribute names follow the released state dictionaries, whose encoder has timm's names."""

    def __init__(self, width: float = 1.0) -> None:
        super().__init__()
        channels = round(64 * width)
        self.conv1, self.bn1 = conv_bn(3, channels, 7, 2)
        for stage, count in enumerate((3, 4, 6, 3)):
            middle = round(64 * 2**stage * width)
            blocks = [Bottleneck(channels, middle, 2 if stage else 1, first=True)]
            blocks += [Bottleneck(4 * middle, middle, 1, first=False) for _ in range(count - 1)]
            self.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
            channels = 4 * middle
        self.conv2 = nn.Conv2d(channels, channels // 2, 1)
        self.decoder = nn.Sequential()
        for stage in range(1, 6):
            self.decoder.add_module(f"upproj{stage}", UpProjection(channels >> stage, channels >> stage + 1))
        self.decoder.add_module("convf", nn.Sequential(*conv_bn(channels >> 6, 1, 1), nn.ReLU()))

    def features(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        for stage in range(1, 5):
            x = self.get_submodule(f"layer{stage}")(x)
        return x

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        return self.from_pixels(image * 2 - 1)

    def from_pixels(self, x: Tensor) -> tuple[Tensor, Tensor]:
        latent = self.conv2(self.features(x))
        return self.decoder(latent), latent


class DepthDiscriminator(nn.Sequential):
    def __init__(self, width: float = 1.0, dropout: float = 0.25) -> None:
        layers: list[nn.Module] = []
        channels = 4
        for index, outputs in enumerate(round(full * width) for full in (64, 128, 256, 512)):
            layers += [nn.Conv2d(channels, outputs, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)]
            if index:
                layers += [nn.Dropout2d(dropout), nn.InstanceNorm2d(outputs)]
            channels = outputs
        super().__init__(*layers, nn.ZeroPad2d((2, 1, 2, 1)), nn.Conv2d(channels, 1, 4))


class LatentDiscriminator(nn.Sequential):
    def __init__(self, latent_hw: tuple[int, int], width: float = 1.0, dropout: float = 0.6) -> None:
        layers: list[nn.Module] = []
        channels, (rows, columns) = round(1024 * width), latent_hw
        kernels = ((4, 7), (3, 5), (3, 5)) if columns > 1.5 * rows else ((3, 3),) * 3
        for index, (full, kernel) in enumerate(zip((512, 256, 128), kernels, strict=True)):
            outputs, kernel = round(full * width), (min(kernel[0], rows), min(kernel[1], columns))
            layers += [nn.Conv2d(channels, outputs, kernel), nn.LeakyReLU(0.2, inplace=True)]
            channels, rows, columns = outputs, rows - kernel[0] + 1, columns - kernel[1] + 1
            if index:
                layers.append(nn.Dropout2d(dropout))
            if index == 1 and rows * columns > 2:
                layers.append(nn.InstanceNorm2d(outputs))
        super().__init__(*layers, nn.Flatten(), nn.Linear(channels * rows * columns, 1))


class Adaptation:
    """Source and target networks, both discriminators, and an SGD optimiser for each that learns."""

    def __init__(
        self,
        image_hw: tuple[int, int],
        width: float = 1.0,
        dropout: bool = True,
        learning_rate: float = 1e-5,
        consistency_weight: float = 0.7,
        resnet: bool = False,
    ) -> None:
        self.source = (ResNetUpProj if resnet else FastDepth)(width).eval().requires_grad_(False)
        for module in self.source.modules():
            if isinstance(module, Bottleneck):  # Or they would double in variance at every block.
                nn.init.constant_(module.bn3.weight, 0.2)
            if isinstance(module, nn.Conv2d):  # The default lets activations die out over 38 layers.
                nn.init.kaiming_normal_(module.weight)
        self.target = copy.deepcopy(self.source)
        self.depth_critic = DepthDiscriminator(width, 0.25 * dropout)
        self.latent_critic = LatentDiscriminator((image_hw[0] // 32, image_hw[1] // 32), width, 0.6 * dropout)
        self.critics = nn.ModuleList([self.depth_critic, self.latent_critic])
        for name, parameter in self.critics.named_parameters():
            nn.init.normal_(parameter, 0.0, 0.02) if name.endswith("weight") else nn.init.zeros_(parameter)
        names = ("layer4", "conv2") if resnet else (f"conv{block}" for block in ADAPTED_BLOCKS)
        adapted = nn.ModuleList(map(self.target.get_submodule, names))
        adapted.requires_grad_(True)
        self.encoder_optimizer = torch.optim.SGD(adapted.parameters(), learning_rate, momentum=0.9)
        self.critic_optimizer = torch.optim.SGD(self.critics.parameters(), learning_rate, momentum=0.9)
        self.consistency_weight = consistency_weight

    def step(self, source_image: Tensor, source_depth: Tensor, target_image: Tensor) -> dict[str, float]:
        def against(scores: Tensor, labels: Tensor) -> Tensor:
            return functional.mse_loss(scores, labels.view(-1, *[1] * (scores.ndim - 1)).expand_as(scores))

        ones = torch.ones(len(target_image))
        labels = torch.cat([ones, torch.zeros_like(ones)])

        self.critics.requires_grad_(True)
        with torch.no_grad():
            _, source_latent = self.source(source_image)
            depth, latent = self.target(target_image)
        pairs = torch.cat([torch.cat([source_image, target_image]), torch.cat([source_depth, depth])], 1)
        losses = {
            "latent_discriminator": against(self.latent_critic(torch.cat([source_latent, latent])), labels),
            "depth_discriminator": against(self.depth_critic(pairs * 2 - 1), labels),
        }
        self.critic_optimizer.zero_grad()
        (losses["latent_discriminator"] + losses["depth_discriminator"]).backward()
        self.critic_optimizer.step()

        self.critics.requires_grad_(False)
        with torch.no_grad():
            _, anchor = self.source(target_image)
        depth, latent = self.target(target_image)
        losses["latent_adversarial"] = against(self.latent_critic(latent), ones)
        losses["depth_adversarial"] = against(
            self.depth_critic(torch.cat([target_image, depth], 1) * 2 - 1), ones
        )
        losses["consistency"] = functional.l1_loss(latent, anchor)
        adversarial = losses["latent_adversarial"] + losses["depth_adversarial"]
        self.encoder_optimizer.zero_grad()
        (adversarial + self.consistency_weight * losses["consistency"]).backward()
        self.encoder_optimizer.step()
        return {name: loss.item() for name, loss in losses.items()}
