// Every vector function that the manifest's expressions may call.
#pragma once

#include "ukernels/elementwise/erf.h"
#include "ukernels/elementwise/exp.h"
#include "ukernels/elementwise/log.h"
#include "ukernels/elementwise/piecewise.h"
#include "ukernels/elementwise/power.h"
#include "ukernels/elementwise/sigmoid.h"
#include "ukernels/elementwise/sine.h"
