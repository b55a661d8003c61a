"""Train the prior on synthetic stores: `python -m shelfcast.generated.prior`."""

import torch

from shelfcast.synthetic.prior import main

if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
