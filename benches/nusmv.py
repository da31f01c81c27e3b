"""Prints NuSMV's CPU seconds to check each LTL formula on standard input, and to build the model.

It runs under pynusmv's Python 3.6.

Usage: python nusmv.py MODEL.smv < formulas
With `--own` after the model, it prints the seconds for the whole file with its own specifications.
"""

import sys
import time

import pynusmv  # type: ignore[import-not-found]

if "--own" in sys.argv:
    with pynusmv.init.init_nusmv():
        began = time.process_time()
        pynusmv.glob.load_from_file(sys.argv[1])
        pynusmv.glob.compute_model()
        for own in pynusmv.glob.prop_database():
            if own.type == pynusmv.prop.propTypes["LTL"]:
                pynusmv.mc.check_ltl_spec(own.expr)
            else:
                pynusmv.mc.check_ctl_spec(pynusmv.glob.prop_database().master.bddFsm, own.expr)
        print(time.process_time() - began)
    sys.exit()

for formula in sys.stdin:
    with pynusmv.init.init_nusmv():
        began = time.process_time()
        pynusmv.glob.load_from_file(sys.argv[1])
        pynusmv.glob.compute_model()
        spec = pynusmv.prop.Spec(pynusmv.parser.parse_ltl_spec(formula))
        start = time.process_time()
        holds = pynusmv.mc.check_ltl_spec(spec)
        print("result", holds, time.process_time() - start, start - began)
